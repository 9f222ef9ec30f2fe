"""Self-configuring segmentation of the atria from 3D cardiac MRI. The functions are in `autoatria.api`."""

__version__ = "0.1.0"
