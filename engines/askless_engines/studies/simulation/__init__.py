"""The `simulation` study: a calibration's performance on past respondents."""
