"""Meshes and their file formats."""
