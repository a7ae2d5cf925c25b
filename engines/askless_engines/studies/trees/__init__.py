"""The `trees` study: tree-based tests for rare outcomes (Zheng, Cheon and Katz, 2020)."""
