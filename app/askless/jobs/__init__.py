"""The job queue, and work offloaded to other processes."""
