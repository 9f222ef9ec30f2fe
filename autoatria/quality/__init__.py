"""Readings of a mask, and the flags that they raise."""
