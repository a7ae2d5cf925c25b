"""The `classifiers` study: a comparison of supervised methods for predicting an outcome."""
