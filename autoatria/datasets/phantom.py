"""Synthetic chests with both atria, for the demo and the tests. They are no stand-in for patients."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation

from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.geometry.orientation import Turn
from autoatria.geometry.resample import resample
from autoatria.io.nifti import write_nifti
from autoatria.io.volume import Volume
from autoatria.storage import write_bytes

LA, RA = 1, 2
_FIELD_OF_VIEW_MM = np.array([230, 190, 170])
_ORIENTATIONS = ("LPS", "RAS", "LAS", "PIL")
_BLOOD, _MUSCLE, _SOFT_TISSUE, _LUNG = 1.0, 0.3, 0.45, 0.08
_WALL_MM = 3


@dataclass(frozen=True)
class Part:
    """A part is an ellipsoid in the heart's frame, in millimetres towards the left, the back and the head."""

    centre: tuple[float, float, float]
    radii: tuple[float, float, float]
    label: int = 0
    # Degrees about the three axes.
    tilt: tuple[float, float, float] = (0, 0, 0)


# Later parts lie over earlier ones. All hold blood, so brightness alone can't tell them apart.
_HEART = (
    Part((38, -22, -28), (26, 24, 34), tilt=(20, -30, 0)),  # left ventricle
    Part((-4, -42, -26), (28, 17, 28)),  # right ventricle
    Part((26, 56, 0), (11, 11, 90)),  # descending aorta
    Part((-6, -20, 42), (13, 13, 34)),  # ascending aorta
    Part((18, 12, 58), (40, 10, 10)),  # pulmonary artery
    Part((-42, 0, 40), (8, 8, 36)),  # superior vena cava
    Part((-42, -8, -6), (22, 23, 28), RA),
    Part((40, 24, 30), (18, 6, 6), LA, (0, -25, 10)),  # the four pulmonary veins
    Part((40, 32, 8), (17, 6, 6), LA, (0, 15, 25)),
    Part((-20, 26, 30), (18, 6, 6), LA, (0, 25, -10)),
    Part((-19, 33, 8), (17, 6, 6), LA, (0, -15, -25)),
    Part((36, 0, 25), (7, 16, 8), LA, (0, 0, 30)),  # appendage
    Part((10, 20, 17), (31, 21, 24), LA),
)


def make_phantom(seed: int, spacing: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray, Grid]:
    """Make an image, its mask and their grid. The seed sets the anatomy and, unless given, the spacing in mm."""
    random = np.random.default_rng(seed)
    in_plane, between = random.uniform(1.9, 2.4), random.uniform(2.0, 3.0)
    step = np.array((in_plane, in_plane, between) if spacing is None else spacing, float)
    shape = tuple(np.round(_FIELD_OF_VIEW_MM / step).astype(int).tolist())
    grid = Grid.of(shape, step, np.eye(3), -(np.array(shape) - 1) / 2 * step)
    image, mask = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)

    def paint(centre: ArrayLike, radii: ArrayLike, axes: np.ndarray, value: float, label: int = 0) -> None:
        reach = np.linalg.norm(axes * radii, axis=1)
        ends = (np.add(centre, [-reach, reach]) - grid.origin) / step
        region = tuple(slice(*np.clip((int(low), int(high) + 2), 0, size)) for low, high, size in zip(*ends, shape))
        offsets = np.ix_(*(np.arange(r.start, r.stop) * s + o for r, s, o in zip(region, step, grid.origin - centre)))
        inside = sum(sum(o * w for o, w in zip(offsets, axis)) ** 2 for axis in (axes / radii).T) <= 1
        image[region][inside], mask[region][inside] = value, label

    paint((0, 0, 0), np.array((112, 90, 400)) * random.uniform(0.9, 1.05, 3), np.eye(3), _SOFT_TISSUE)
    for side in (-1, 1):
        paint(
            (side * random.uniform(58, 72), 10, 20),
            random.uniform(0.8, 1.1, 3) * (34, 58, 85),
            np.eye(3),
            _LUNG,
        )
    pose = Rotation.from_rotvec(random.uniform(-12, 12, 3), degrees=True).as_matrix()
    size, shift = random.uniform(0.85, 1.12), random.uniform(-12, 12, 3)
    parts = [
        (
            pose @ (part.centre + random.normal(0, 1.2, 3)) * size + shift,
            np.multiply(part.radii, random.uniform(0.9, 1.1, 3)) * size,
            pose @ Rotation.from_rotvec(part.tilt, degrees=True).as_matrix(),
            part.label,
        )
        for part in _HEART
    ]
    for group in (0, RA, LA):
        own = [part for part in parts if part[3] == group]
        for centre, radii, axes, _ in own:
            paint(centre, radii + _WALL_MM, axes, _MUSCLE)
        for centre, radii, axes, label in own:
            paint(centre, radii, axes, _BLOOD, label)

    def smooth_field(knots: int, spread: float) -> np.ndarray:
        return resample(random.normal(0, spread, (knots,) * 3), np.divide(knots, shape), Box.whole(shape))

    bias, texture = smooth_field(3, 0.2), smooth_field(24, 0.1)
    image = ndimage.gaussian_filter(image, 0.6) * np.exp(bias + texture)
    image = np.hypot(*(random.normal(mean, random.uniform(0.04, 0.08), shape) for mean in (image, 0)))
    return (image * random.uniform(300, 1500)).astype(np.int16), mask, grid


def write_phantom(seed: int, image_path: Path, mask_path: Path, spacing: ArrayLike | None = None) -> None:
    """Write a phantom and its mask. The seed also picks the order in which the axes are stored."""
    image, mask, grid = make_phantom(seed, spacing)
    turn = Turn(*grid.axes_along(axis_directions(_ORIENTATIONS[seed % len(_ORIENTATIONS)])))
    for path, voxels in ((image_path, image), (mask_path, mask)):
        write_nifti(path, Volume(turn.apply(voxels), turn.apply_to_grid(grid)))


def write_demo_data(folder: Path, training: int = 15, unseen: int = 3) -> tuple[Path, Path, Path]:
    """Write a dataset, a folder of further scans and a folder of their masks, and return the three paths."""
    dataset, scans, references = folder / "phantoms", folder / "new_scans", folder / "new_references"
    for seed in range(training + unseen):
        folders = (dataset / "imagesTr", dataset / "labelsTr") if seed < training else (scans, references)
        write_phantom(seed, folders[0] / f"phantom_{seed:02}.nii.gz", folders[1] / f"phantom_{seed:02}.nii.gz")
    manifest = {"description": "Synthetic phantoms", "labels": {"background": 0, "LA": LA, "RA": RA}}
    write_bytes(dataset / "dataset.json", json.dumps(manifest, indent=1).encode())
    return dataset, scans, references
