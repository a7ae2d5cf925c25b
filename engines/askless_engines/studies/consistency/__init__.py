"""The `consistency` study: classification consistency under sampling and measurement error."""
