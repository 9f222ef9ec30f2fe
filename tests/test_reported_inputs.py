"""Real scans in the forms that users have reported. The other tests build each of these kinds from scratch."""

import numpy as np
import pytest
from test_layouts import names, volumes
from test_reading import loaded

from autoatria.datasets.loose import find_scans
from autoatria.errors import UserError
from autoatria.io.reader import read_image, read_mask


def assert_is(volume, reports, case="a"):
    truth = read_image(reports / f"truth/images/{case}.nii")
    assert np.array_equal(volume.voxels, truth.voxels)
    assert np.allclose(volume.grid.affine[:3, :3], truth.grid.affine[:3, :3], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("localizer_in_series", "a"),
        ("repeated_slices", "a"),
        ("monochrome1", "a"),
        ("deflated", "a"),
        ("no_preamble", "a"),
        ("disc/DICOMDIR", "a"),
        ("study.zip", "a"),
        ("pair/scan.hdr", "a"),
        ("constant_uids", "ab"),
        ("bids", "ab"),
        ("mask_per_structure", "ab"),
    ],
)
def test_scans(reports, name, cases):
    found = find_scans(reports / name)
    assert not found.problems
    for case, expected in zip(found.cases, cases, strict=True):
        assert_is(read_image(case.channels[0]), reports, expected)


def test_a_cine_whose_trigger_times_vary_is_three_volumes(reports):
    with pytest.raises(UserError, match="3 volumes"):
        read_image(reports / "cine_with_jitter")
    assert_is(read_image(reports / "cine_with_jitter", 0), reports)


@pytest.mark.parametrize(
    ("name", "structures"),
    [
        ("bids", ["LA"]),
        ("mask_per_structure", ["atrium_left", "wall"]),
        ("mask_per_structure.csv", ["atrium_left", "wall"]),
        ("hash_rows.csv", ["label_1"]),
        ("one_hot", ["label_1"]),
    ],
)
def test_datasets(reports, prepare, name, structures):
    prepared = prepare(reports / name)
    assert (len(names(prepared)), [*volumes(prepared)]) == (2, structures)
    assert volumes(prepared)[structures[0]] == pytest.approx([95, 125], rel=0.03)


def test_another_programs_dicom_seg(reports):
    volume = read_mask(reports / "seg/liver.dcm")
    assert (volume.names, np.count_nonzero(volume.voxels.any(axis=(0, 1)))) == ({1: "Liver"}, 3)
    assert volume.grid.spacing == pytest.approx([0.810547, 0.810547, 1])


def test_a_header_with_no_geometry(reports):
    with pytest.raises(UserError, match=r"has no spacing.*spacing="):
        loaded(reports / "no_geometry.nrrd")
