"""Small scans and datasets, written by other libraries than the code under test."""

import csv
import subprocess
import sys
from importlib import import_module

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from autoatria.geometry.grid import LPS_TO_RAS, Grid, axis_directions

SHAPE = (16, 14, 12)
GRID = Grid.of(SHAPE, (1.0, 1.5, 2.0), np.eye(3), (10, -20, 30))
BODY = np.s_[4:10, 3:9, 3:8]
BODY_ML = 6 * 6 * 5 * 3 / 1000

posix_only = pytest.mark.skipif(
    sys.platform == "win32", reason="it needs signals, links or programs that Windows lacks"
)

orientations = st.permutations(["RL", "AP", "IS"]).flatmap(
    lambda axes: st.tuples(*map(st.sampled_from, axes)).map("".join)
)


@st.composite
def grids(draw, shape=SHAPE, spacing=(0.4, 4)):
    """Any axis order and flips, tilted by up to 25 degrees about each axis."""

    def triple(low, high):
        return draw(st.tuples(*[st.floats(low, high)] * 3))

    tilt = Rotation.from_rotvec(triple(-25, 25), degrees=True).as_matrix()
    return Grid.of(shape, triple(*spacing), tilt @ axis_directions(draw(orientations)), triple(-200, 200))


def box_mask(value=1, shape=SHAPE):
    mask = np.zeros(shape, np.uint16)
    mask[BODY] = value
    return mask


def noisy_image(seed=0, shape=SHAPE):
    return (np.random.default_rng(seed).integers(0, 200, shape) + 40 * box_mask(shape=shape)).astype(np.int16)


def save(path, voxels, grid=GRID, compress=False, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".nii" in path.name or path.suffix == ".hdr":
        nibabel.save(nibabel.Nifti1Image(voxels, LPS_TO_RAS @ grid.affine), path)
        return path
    image = sitk.GetImageFromArray(voxels.transpose(2, 1, 0, *range(3, voxels.ndim)), isVector=voxels.ndim > 3)
    image.SetSpacing(grid.spacing)
    image.SetDirection(grid.direction.ravel())
    image.SetOrigin(grid.origin)
    for key, value in fields.items():
        image.SetMetaData(key, str(value))
    sitk.WriteImage(image, path, compress)
    return path


def save_segments(path, segments, grid=GRID):
    """A Slicer segmentation. Each segment is its name, layer, value and region."""
    layers = np.zeros((*grid.shape, 1 + max(layer for _, layer, _, _ in segments)), np.uint8)
    fields = {}
    for number, (name, layer, value, region) in enumerate(segments):
        layers[..., layer][region] = value
        fields |= {f"Segment{number}_{k}": v for k, v in (("Name", name), ("Layer", layer), ("LabelValue", value))}
    return save(path, layers if layers.shape[3] > 1 else layers[..., 0], grid, **fields)


def plain_dataset(root, count=5, value=1):
    for seed in range(count):
        save(root / "images" / f"c{seed}.nii.gz", noisy_image(seed))
        save(root / "labels" / f"c{seed}.nii.gz", box_mask(value))
    return root


def load(path):
    return np.asanyarray(nibabel.load(path).dataobj)


def dice(first, second):
    return 2 * np.count_nonzero((first == second) & (first > 0)) / (np.count_nonzero(first) + np.count_nonzero(second))


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def command(*arguments, **options):
    result = subprocess.run(
        [sys.executable, "-m", "autoatria", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def loss_term(name):
    return import_module(f"autoatria.training.losses.{name}").loss
