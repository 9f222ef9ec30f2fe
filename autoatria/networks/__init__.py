"""Architectures. Each takes [batch, channel, x, y, z] and gives one logit a class at each voxel."""
