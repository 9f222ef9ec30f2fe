"""From a scan to its mask: locate, segment a cuboid, average the folds, clean up. It needs no torch."""
