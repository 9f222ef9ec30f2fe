"""Fingerprint, planner, cache and the one preprocessing path."""
