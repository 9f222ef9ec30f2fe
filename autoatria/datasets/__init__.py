"""Folders to cases, label choices, splits and the phantom."""
