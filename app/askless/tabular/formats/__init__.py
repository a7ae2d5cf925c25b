"""One module per file format. Those with a large dependency are imported on first use."""
