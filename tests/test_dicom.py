import numpy as np
import pydicom
import pytest
from helpers import GRID, grids, noisy_image
from hypothesis import given, settings
from pydicom import uid

from autoatria import api
from autoatria.datasets.loose import find_scans
from autoatria.errors import UserError
from autoatria.io.reader import on_grid, read_image

IMAGE = noisy_image()
IDENTITY = {"PatientName": "Secret^Surname", "PatientID": "ID9876543", "PatientBirthDate": "19470312"}


def write_series(folder, voxels=IMAGE, grid=GRID, number=1, prefix="IM", skip=(), compress=False, **tags):
    """Classic files without extension, named in shuffled order."""
    folder.mkdir(parents=True, exist_ok=True)
    for k, name in enumerate(np.random.default_rng(0).permutation(voxels.shape[2])):
        file = pydicom.Dataset()
        file.SOPClassUID, file.SOPInstanceUID = uid.MRImageStorage, uid.generate_uid()
        file.SeriesInstanceUID, file.SeriesNumber, file.InstanceNumber = f"1.2.3.{number}", number, int(name)
        file.ImagePositionPatient = grid.to_patient((0, 0, k)).round(5).tolist()
        file.ImageOrientationPatient = grid.direction.T[:2].ravel().round(7).tolist()
        file.PixelSpacing = grid.spacing[1::-1].round(7).tolist()
        file.Modality = "MR"
        file.RescaleSlope, file.RescaleIntercept = 1, -k
        file.update(IDENTITY | tags)
        file.set_pixel_data(np.ascontiguousarray(voxels[:, :, k].T + k, np.int16), "MONOCHROME2", 16)
        if compress:
            file.compress(uid.RLELossless, encoding_plugin="pydicom")
        if k not in skip:
            file.save_as(folder / f"{prefix}{name}", enforce_file_format=True)
    return folder


def assert_equal_in_patient_space(volume, voxels=IMAGE, grid=GRID):
    assert np.array_equal(on_grid(volume, grid, "DICOM", "expected"), voxels)


@settings(max_examples=10)
@given(grids())
def test_shuffled_slices_are_stacked_by_position(tmp_path_factory, grid):
    assert_equal_in_patient_space(read_image(write_series(tmp_path_factory.mktemp("series"), grid=grid)), grid=grid)


def test_compressed_and_exported_twice(tmp_path):
    write_series(tmp_path, compress=True)
    (tmp_path / "copy").write_bytes((tmp_path / "IM3").read_bytes())
    assert_equal_in_patient_space(read_image(tmp_path))


def test_missing_and_tilted_slices_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"missing.*2.00 to 4.00 mm"):
        read_image(write_series(tmp_path / "gap", skip=[5]))
    tilted = pydicom.dcmread(write_series(tmp_path / "fan") / "IM2")
    tilted.ImageOrientationPatient = [1, 0, 0, 0, 0.8, 0.6]
    tilted.save_as(tmp_path / "fan" / "IM2")
    with pytest.raises(UserError, match="not parallel"):
        read_image(tmp_path / "fan")


@pytest.mark.parametrize("kept", [0, 200, -50])
def test_a_half_copied_slice_is_never_passed_over(tmp_path, kept):
    last = next(p for p in write_series(tmp_path).iterdir() if pydicom.dcmread(p).ImagePositionPatient[2] == 52)
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(UserError, match=last.name):
        read_image(tmp_path)
    found = find_scans(tmp_path)
    for case in found.cases:
        with pytest.raises(UserError, match=last.name):
            read_image(case.channels[0])
    assert found.cases or found.problems


def test_echoes_are_split_and_the_choice_is_the_users(tmp_path):
    write_series(tmp_path, noisy_image(1), prefix="A", EchoTime=2.5)
    write_series(tmp_path, prefix="B", EchoTime=10.5)
    with pytest.raises(UserError, match=r"0: echo time 2.5; 1: echo time 10.5.*volume=0"):
        read_image(tmp_path)
    assert_equal_in_patient_space(read_image(tmp_path, 1))


def test_the_magnitude_is_taken_over_the_phase(tmp_path):
    write_series(tmp_path, noisy_image(1), prefix="A", ImageType=["ORIGINAL", "PRIMARY", "P"])
    write_series(tmp_path, prefix="B", ImageType=["ORIGINAL", "PRIMARY", "M"])
    assert_equal_in_patient_space(read_image(tmp_path))


def test_each_volume_of_an_export_is_a_case_and_the_rest_are_listed(tmp_path):
    write_series(tmp_path / "one/study/DICOM")
    write_series(tmp_path / "two/study/DICOM")
    (tmp_path / "two/study/DICOM/._IM1").write_text("litter")
    for number, voxels in ((5, IMAGE), (6, IMAGE), (7, IMAGE[:, :, :1])):
        write_series(tmp_path / "mixed", voxels, number=number, prefix=f"S{number}_")
    found = find_scans(tmp_path)
    assert [case.name for case in found.cases] == [
        "mixed_series5",
        "mixed_series6",
        "one_study_DICOM",
        "two_study_DICOM",
    ]
    assert "not a volume" in found.notes[0]
    assert not found.problems


def test_no_identity_reaches_any_output(tmp_path, phantoms, trained, capfd):
    scan = read_image(phantoms / "scans/p10.nii.gz")
    write_series(tmp_path / "in/good", scan.voxels, scan.grid)
    write_series(tmp_path / "in/bad", number=2, skip=[4])
    outcome = api.predict(tmp_path / "in", tmp_path / "out", trained)
    assert outcome.done["good"].measures["LA"].volume_ml > 30
    assert outcome.exit_status == 1
    written = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    for text in (*written, "".join(capfd.readouterr()).encode()):
        assert not any(secret in text for secret in (b"Surname", b"9876543", b"19470312"))


@pytest.mark.parametrize("name", ["philips_classic", "philips_enhanced.dcm", "siemens_sagittal"])
def test_public_series_equal_their_conversions(formats, name):
    path = formats / "dicom" / name
    expected = read_image(path.with_suffix(".nii.gz"))
    assert np.allclose(on_grid(read_image(path), expected.grid, path, ""), expected.voxels, rtol=1e-4, atol=1e-2)


def test_public_series_that_are_not_one_volume(formats):
    with pytest.raises(UserError, match="2 volumes"):
        read_image(formats / "dicom/two_volumes.dcm")
    first, second = (read_image(formats / "dicom/two_volumes.dcm", choice) for choice in (0, 1))
    assert first.grid.distance_to(second.grid) < 1e-3
    assert not np.array_equal(first.voxels, second.voxels)
    with pytest.raises(UserError, match="not parallel"):
        read_image(formats / "pydicom/MR700")
    with pytest.raises(UserError, match="not a volume"):
        find_scans(formats / "pydicom/MR2")


@pytest.mark.parametrize("encoding", ["_RLE", "_bigendian", "_jp2klossless", "_jpeg_ls_lossless"])
def test_public_encodings(formats, tmp_path, encoding):
    file = pydicom.dcmread(formats / f"pydicom/MR_small{encoding}.dcm")
    for k in range(3):
        file.ImagePositionPatient, file.SOPInstanceUID = [0, 0, k], f"1.2.{k}"
        file.save_as(tmp_path / f"{k}.dcm")
    expected = pydicom.dcmread(formats / "pydicom/MR_small.dcm").pixel_array.T
    assert np.array_equal(read_image(tmp_path).voxels[:, :, 1], expected)
