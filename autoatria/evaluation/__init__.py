"""Scoring predicted masks against references."""
