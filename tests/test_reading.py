"""Files as users bring them, each with the right value or a clear refusal."""

import gzip
import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import BODY, GRID, SHAPE, box_mask, grids, noisy_image, save, save_segments
from hypothesis import given
from hypothesis import strategies as st

from autoatria.datasets.case import Case
from autoatria.errors import UserError
from autoatria.geometry.grid import LPS_TO_RAS, Grid, axis_directions
from autoatria.geometry.orientation import Turn
from autoatria.io.nifti import write_nifti
from autoatria.io.reader import on_grid, read_image, read_mask
from autoatria.scans.loading import load_scan
from autoatria.scans.true_geometry import InputSettings

IMAGE = noisy_image()
RAS = LPS_TO_RAS @ GRID.affine


def assert_is_the_image(volume, grid=GRID):
    assert np.array_equal(volume.voxels, IMAGE)
    assert volume.grid.distance_to(grid) < 1e-3


def refusal(path, words, read=read_image):
    with pytest.raises(UserError, match=words) as caught:
        read(path)
    assert path.name in str(caught.value)
    assert caught.value.remedy


@given(grids(), st.sampled_from([".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]))
def test_every_format_reads_and_its_mask_overlays_in_itk(tmp_path_factory, grid, suffix):
    folder = tmp_path_factory.mktemp("format")
    volume = read_image(save(folder / f"scan{suffix}", IMAGE, grid))
    assert_is_the_image(volume, grid)
    write_nifti(folder / "mask.nii.gz", volume)
    theirs = sitk.ReadImage(folder / "mask.nii.gz")
    assert np.array_equal(sitk.GetArrayFromImage(theirs).T, IMAGE)
    assert np.allclose(theirs.TransformIndexToPhysicalPoint((15, 3, 11)), grid.to_patient((15, 3, 11)), atol=0.01)


@pytest.mark.parametrize("name", ["A.NII", "A.NII.GZ", "A.NRRD", "A.MHA", "Müller 1.2 心房.nrrd", "é.v2.nii.gz"])
def test_any_letter_case_and_script_in_names(tmp_path, name):
    path = save(tmp_path / "données" / name.lower(), IMAGE)
    assert_is_the_image(read_image(path.rename(path.with_name(name))))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.99])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_half_copied_files_are_refused(tmp_path, suffix, share, compress):
    path = save(tmp_path / f"scan{suffix}", IMAGE, compress=compress)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    refusal(path, "incomplete")


@pytest.mark.parametrize(("suffix", "compress"), [(".mhd", False), (".mhd", True), (".nhdr", False), (".nhdr", True)])
def test_a_half_copied_or_missing_data_file_is_refused(tmp_path, suffix, compress):
    path = save(tmp_path / f"scan{suffix}", IMAGE, compress=compress)
    (data,) = (file for file in tmp_path.iterdir() if file != path)
    data.write_bytes(data.read_bytes()[: data.stat().st_size // 2])
    refusal(path, "incomplete")
    data.unlink()
    refusal(path, "incomplete")


def test_a_flipped_bit_is_caught_by_the_checksum(tmp_path):
    content = bytearray(gzip.compress(save(tmp_path / "a.nii", IMAGE).read_bytes(), compresslevel=0))
    content[2000] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(content)
    refusal(tmp_path / "a.nii.gz", "CRC")


def test_nifti_2_big_endian_and_scaled(tmp_path):
    nibabel.Nifti2Image(IMAGE, RAS).to_filename(tmp_path / "two.nii.gz")
    assert_is_the_image(read_image(tmp_path / "two.nii.gz"))
    header = nibabel.Nifti1Header(endianness=">")
    header.set_data_dtype(">i2")
    image = nibabel.Nifti1Image((IMAGE - 7) * 2, RAS, header)
    image.header.set_slope_inter(0.5, 7)
    image.to_filename(tmp_path / "big.nii")
    assert_is_the_image(read_image(tmp_path / "big.nii"))


@pytest.mark.parametrize(("unit", "per_mm"), [("meter", 0.001), ("micron", 1000)])
def test_metres_and_microns_become_millimetres(tmp_path, unit, per_mm):
    image = nibabel.Nifti1Image(IMAGE, np.diag([per_mm] * 3 + [1]) @ RAS)
    image.header.set_xyzt_units(unit)
    image.to_filename(tmp_path / "a.nii")
    assert_is_the_image(volume := read_image(tmp_path / "a.nii"))
    write_nifti(tmp_path / "mask.nii", volume)
    assert np.array_equal(nibabel.load(tmp_path / "mask.nii").affine, nibabel.load(tmp_path / "a.nii").affine)
    assert_is_the_image(read_image(tmp_path / "mask.nii"))


@pytest.mark.parametrize(
    ("suffix", "line", "per_mm"),
    [
        (".nrrd", 'space units: "m" "m" "m"\nencoding', 0.001),
        (".nrrd", 'space units: "cm" "cm" "cm"\nencoding', 0.1),
        (".nrrd", 'space units: "Centimeters" "Centimeters" "Centimeters"\nencoding', 0.1),
        (".nrrd", 'space units: "microns" "microns" "microns"\nencoding', 1000),
        (".nrrd", 'space units: "millimeters" "millimeters" "millimeters"\nencoding', 1),
        (".mha", "DistanceUnits = cm\nDimSize", 0.1),
    ],
)
def test_nrrd_and_metaimage_units(tmp_path, suffix, line, per_mm):
    path = save(tmp_path / f"a{suffix}", IMAGE, Grid(SHAPE, np.diag([per_mm] * 3 + [1]) @ GRID.affine))
    path.write_bytes(path.read_bytes().replace(line.split()[-1].encode(), line.encode()))
    assert_is_the_image(volume := read_image(path))
    assert volume.has_spacing
    assert not volume.flags


def bare_file(path, lines=""):
    """An NRRD or MetaImage file with no more geometry than `lines` gives it."""
    headers = {
        ".nrrd": f"NRRD0004\ntype: short\ndimension: 3\nsizes: 16 14 12\n{lines}endian: little\nencoding: raw\n\n",
        ".mha": f"NDims = 3\nDimSize = 16 14 12\n{lines}ElementType = MET_SHORT\nElementDataFile = LOCAL\n",
    }
    path.write_bytes(headers[path.suffix].encode() + IMAGE.astype("<i2").tobytes("F"))
    return path


def loaded(path, **settings):
    return load_scan(Case("a", (path,)), InputSettings(**settings))


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.nii", "pixels.nrrd"])
def test_a_header_with_no_spacing_is_refused_until_that_is_set(tmp_path, name):
    path = tmp_path / name
    if name == "a.nii":
        nibabel.Nifti1Image(IMAGE, None).to_filename(path)
        path.write_bytes(path.read_bytes()[:80] + bytes(12) + path.read_bytes()[92:])
    else:
        bare_file(path, 'spacings: 1 1 1\nunits: "px" "px" "px"\n' * (name == "pixels.nrrd"))
    refusal(path, "its header has no spacing.*spacing=", loaded)
    scan = loaded(path, spacing="1,1.5,2")
    assert (scan.spacing.tolist(), scan.channels[0].tolist()) == ([1, 1.5, 2], IMAGE.tolist())
    assert "set orientation=" in str(*scan.flags)
    assert not loaded(path, spacing="1,1.5,2", orientation="LPS").flags


@pytest.mark.parametrize(
    ("name", "lines"),
    [("a.nrrd", 'spacings: 0.1 0.15 0.2\nunits: "cm" "cm" "cm"\n'), ("a.mha", "ElementSpacing = 1 1.5 2\n")],
)
def test_a_spacing_alone_is_taken_and_the_orientation_is_flagged(tmp_path, name, lines):
    scan = loaded(bare_file(tmp_path / name, lines))
    assert (scan.spacing.tolist(), [flag.code for flag in scan.flags]) == ([1, 1.5, 2], ["no_orientation"])


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_rounded_cosines_are_read_and_real_shear_is_refused(tmp_path, suffix):
    def sheared(amount):
        return Grid.of(SHAPE, GRID.spacing, [[1, amount, 0], [0, 1, 0], [0, 0, 1]], GRID.origin)

    volume = read_image(save(tmp_path / f"a{suffix}", IMAGE, sheared(1e-3)))
    assert_is_the_image(volume, sheared(1e-3))
    write_nifti(tmp_path / "mask.nii", volume)
    assert_is_the_image(read_image(tmp_path / "mask.nii"), sheared(1e-3))
    refusal(save(tmp_path / f"b{suffix}", IMAGE, sheared(0.2)), "sheared by 11.3°")


def test_when_qform_and_sform_disagree_the_sform_is_used_and_the_mask_carries_both(tmp_path):
    image, shifted = nibabel.Nifti1Image(IMAGE, RAS), RAS + np.outer([25, 0, 0, 0], [0, 0, 0, 1])
    image.set_qform(shifted, code=1)
    image.to_filename(tmp_path / "a.nii")
    assert_is_the_image(volume := read_image(tmp_path / "a.nii"))
    assert "disagree by 25.0 mm" in str(volume.flags[0])
    write_nifti(tmp_path / "mask.nii", volume)
    header = nibabel.load(tmp_path / "mask.nii").header
    assert np.allclose(header.get_qform(), shifted)
    assert np.allclose(header.get_sform(), RAS)
    assert (header["qform_code"], header["sform_code"]) == (1, 2)


def test_a_header_without_orientation_is_flagged(tmp_path):
    nibabel.Nifti1Image(IMAGE, None).to_filename(tmp_path / "a.nii")
    assert "no orientation" in str(read_image(tmp_path / "a.nii").flags[0])


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_time_points(tmp_path, suffix):
    def series(name, *frames):
        volumes = [sitk.ReadImage(save(tmp_path / "frame.mha", frame)) for frame in frames]
        sitk.WriteImage(sitk.JoinSeries(volumes), tmp_path / f"{name}{suffix}")
        return tmp_path / f"{name}{suffix}"

    assert_is_the_image(read_image(series("one", IMAGE)))
    three = series("three", noisy_image(1), IMAGE, noisy_image(2))
    refusal(three, "3 volumes.*volume=0 to volume=2")
    assert_is_the_image(read_image(three, 1))


@pytest.mark.parametrize("suffix", [".nii", ".nrrd"])
def test_nan_and_infinity_are_filled_counted_and_flagged(tmp_path, suffix):
    voxels = IMAGE.astype(np.float32) + 5
    voxels[0, 0, :3] = np.nan, np.inf, -np.inf
    volume = read_image(save(tmp_path / f"a{suffix}", voxels))
    assert volume.voxels[0, 0, :3].tolist() == [5, 5, 5]
    assert np.array_equal(volume.voxels[1:], voxels[1:])
    assert str(volume.flags[0]).startswith("3 voxels were NaN")


def test_what_is_not_a_scan_is_refused_by_name(tmp_path):
    refusal(save(tmp_path / "flat.nii", IMAGE * 0 + 3), "constant")
    refusal(save(tmp_path / "nan.nii", IMAGE * np.nan), "constant")
    refusal(save(tmp_path / "slice.nii", IMAGE[:, :, :1]), "one slice")
    refusal(save(tmp_path / "plane.nii", IMAGE[:, :, 0]), "one slice")
    colours = np.stack([IMAGE.astype(np.uint8)] * 3, -1)
    refusal(save(tmp_path / "colour.nrrd", colours), "RGB")
    refusal(save(tmp_path / "colour.nii", colours.view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]), "RGB")
    for name, content, words in (("a.nii.gz", "", "empty"), ("a.nii", "x" * 999, "not valid"), ("a.txt", "x", "not a")):
        (tmp_path / name).write_text(content)
        refusal(tmp_path / name, words)
    refusal(tmp_path / "absent.nii", "no such file")


def test_a_header_that_claims_a_huge_volume_is_refused_without_allocating(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((3000, 3000, 3000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 3000 3000 3000\nendian: little\nencoding: raw\n\n0"
    )
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 3000 3000 3000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    tracemalloc.start()
    for path in tmp_path.iterdir():
        refusal(path, "past the limit of 1,073,741,824")
    assert tracemalloc.get_traced_memory()[1] < 20e6
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("a.mha", "NDims = 3", "NDims = -1"), ("a.mha", "1 1.5 2", "1e308 1.5 2"), ("a.nrrd", "(1,0,0)", "(1,0,inf)")],
)
def test_a_header_that_itk_would_crash_or_hang_on_is_refused(tmp_path, name, good, bad):
    path = save(tmp_path / name, IMAGE)
    path.write_bytes(path.read_bytes().replace(good.encode(), bad.encode(), 1))
    refusal(path, "no usable")


def test_nearly_whole_labels_are_rounded_and_soft_ones_refused(tmp_path):
    assert np.array_equal(read_mask(save(tmp_path / "a.nii", box_mask() * 0.9999)).voxels, box_mask())
    assert read_mask(save(tmp_path / "b.nii", box_mask(550).astype(np.float32))).voxels.max() == 550
    refusal(save(tmp_path / "c.nii", box_mask() * 0.6), "soft mask", read_mask)
    refusal(save(tmp_path / "d.nii", np.arange(IMAGE.size, dtype=np.int16).reshape(SHAPE)), "swapped", read_mask)


def test_a_mask_may_differ_by_rounding_or_axis_order_but_not_by_a_shift(tmp_path):
    def aligned(voxels, grid):
        return on_grid(read_mask(save(tmp_path / "mask.nii", voxels, grid)), GRID, "mask.nii", "scan.nii")

    def shifted(mm):
        return Grid.of(SHAPE, GRID.spacing, np.eye(3), GRID.origin + np.array([mm, 0, 0]))

    turn = Turn(*GRID.axes_along(axis_directions("SRA")))
    assert np.array_equal(aligned(turn.apply(box_mask()), turn.apply_to_grid(GRID)), box_mask())
    assert np.array_equal(aligned(box_mask(), shifted(0.003)), box_mask())
    with pytest.raises(UserError, match=r"mask.nii: its voxels lie up to 2.00 mm from those of scan.nii"):
        aligned(box_mask(), shifted(2))
    with pytest.raises(UserError, match="15 × 14 × 12 voxels"):
        aligned(box_mask()[1:], GRID)


def test_slicer_layers_become_named_structures_and_overlaps_are_reported(tmp_path):
    volume = read_mask(
        save_segments(tmp_path / "a.seg.nrrd", [("LA", 0, 1, BODY), ("RA", 1, 1, np.s_[9:12, 3:5, 3:5])])
    )
    assert volume.names == {1: "LA", 2: "RA"}
    assert np.bincount(volume.voxels.ravel())[1:].tolist() == [176, 12]
    assert "'LA' and 'RA' overlap in 4 voxels" in str(volume.flags[0])


def test_a_cropped_slicer_segmentation_is_placed_in_its_scan(tmp_path):
    path = save_segments(tmp_path / "a.seg.nrrd", [("LA", 0, 1, np.s_[:, :, :])], GRID.cropped(BODY))
    assert np.array_equal(on_grid(read_mask(path), GRID, path, "scan"), box_mask())


def test_public_nifti_files(formats):
    folder = formats / "nibabel"
    for name in ("example4d.nii.gz", "example_nifti2.nii.gz"):
        refusal(folder / name, "2 volumes")
        assert np.array_equal(read_image(folder / name, 1).voxels, nibabel.load(folder / name).get_fdata()[..., 1])
    missing = np.isnan(nibabel.load(folder / "resampled_anat_moved.nii").get_fdata()).sum()
    assert str(read_image(folder / "resampled_anat_moved.nii").flags[0]).startswith(f"{missing} voxels")
    assert np.array_equal(read_image(folder / "anatomical.nii").voxels, nibabel.load(folder / "anatomical.nii").dataobj)


def test_public_nrrd_files(formats):
    balls = [read_image(path).voxels for path in (formats / "pynrrd").glob("*.n*")]
    assert len(balls) == 4
    assert all(np.array_equal(ball, balls[0]) for ball in balls)
    scan = read_image(formats / "slicerio/CTChest4.nrrd")
    flat, layered = (read_mask(formats / f"slicerio/Segmentation{kind}.seg.nrrd") for kind in ("", "Overlapping"))
    assert flat.names[5] == layered.names[5] == "right lung"
    assert "overlapping sphere" in layered.names.values()
    assert not flat.flags
    assert layered.flags
    assert np.median(scan.voxels[on_grid(flat, scan.grid, "", "") == 5]) < -600
