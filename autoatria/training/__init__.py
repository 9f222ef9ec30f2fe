"""Sampling, augmentation, losses, the loop and validation."""
