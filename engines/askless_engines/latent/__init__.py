"""Latent class and item response models: estimation, scoring and drift detection."""
