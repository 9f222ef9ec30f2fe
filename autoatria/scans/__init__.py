"""One scan: its voxels, its true geometry, the way back to its file, and what a network is shown of it."""
