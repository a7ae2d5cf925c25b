"""The `scales` study: dimensionality and reliability of an instrument and its scales."""
