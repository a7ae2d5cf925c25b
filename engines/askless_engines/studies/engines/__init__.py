"""The `engines` study: a comparison of the engines at equal mean length."""
