"""Grids, orientation and resampling: arrays in, arrays out."""
