"""Metrics against a reference, and measures of one mask."""
