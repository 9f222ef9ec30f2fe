"""Planner presets."""
