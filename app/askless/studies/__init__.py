"""Studies in the service: requests, the worker task, reports and publishing."""
