"""Classification metrics and resampling."""
