"""Webhook notifications: an outbox table, and a dispatcher that runs in each worker."""
