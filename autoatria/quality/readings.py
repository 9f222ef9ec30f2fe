"""The numbers that quality flags are judged on."""

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.scans.location import Location
from autoatria.scans.scan import Scan

# The area on the scan's edge, over the volume to the power of 2/3. A vein or two that leave the scan stay under
# this; a ball with a tenth of its height cut off has 0.44.
CUT_OFF = 0.3
# The deviation of a structure's voxels along each of the patient's axes.
SPREADS = ("spread_lr_mm", "spread_ap_mm", "spread_si_mm")


def ensemble_readings(mean: np.ndarray, mean_square: np.ndarray, folds: int) -> dict[str, float]:
    """Read doubt and disagreement from one structure's probability and its square, each averaged over folds.

    Doubt is each fold's own, so it reads the same for one fold as for five. For masks of zeros and ones,
    disagreement is one less the mean Dice between two folds.
    """
    total, squares = max(float(mean.sum(dtype=float)), 1e-6), float(mean_square.sum(dtype=float))
    readings = {"doubt": 1 - squares / total}
    if folds > 1:
        readings["fold_disagreement"] = (
            (squares - float(np.square(mean).sum(dtype=float))) / total * folds / (folds - 1)
        )
    return readings


def shape_readings(inside: np.ndarray, box: Box, scan: Scan) -> dict[str, float]:
    """Read a structure's volume, contact with the scan's edge, and spreads. `inside` fills `box` of the scan."""
    voxels = np.argwhere(inside)
    volume = len(voxels) * float(scan.spacing.prod())
    faces = ((voxels + box.low == 0) | (voxels + box.low + 1 == scan.shape)).sum(axis=0)
    # A voxel's own extent adds a twelfth to the variance.
    spreads = np.sqrt(voxels.var(axis=0) + 1 / 12) * scan.spacing
    return {
        "volume_ml": volume / 1000,
        "edge_contact": float(faces @ (scan.spacing.prod() / scan.spacing)) / volume ** (2 / 3),
        **dict(zip(SPREADS, spreads.tolist())),
    }


def locator_readings(inside: np.ndarray, box: Box, scan: Scan, location: Location, index: int) -> dict[str, float]:
    """Read the Dice between the mask and the locator's, on the locator's lattice."""
    located, step = location.classes == index, location.spacing / scan.spacing
    padded = box.grown(np.ceil(step).astype(int), np.ceil(step).astype(int))
    region = padded.scaled(1 / step) & Box.whole(located.shape)
    if 0 in region.shape:
        return {"locator_dice": 0.0}
    shares = resample(np.pad(inside, (box.low - padded.low)[:, None]), step, region, start=padded.low)
    return {"locator_dice": float(2 * shares[located[region.slices]].sum() / max(shares.sum() + located.sum(), 1e-6))}
