import struct

import numpy as np
import pydicom
import pytest
from helpers import GRID, SHAPE, grids, noisy_image
from hypothesis import given, settings
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import get_decoder

from autoatria import api
from autoatria.datasets.loose import find_scans
from autoatria.errors import UserError
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.io.reader import on_grid, read_image

IMAGE = noisy_image()
IDENTITY = {"PatientName": "Secret^Surname", "PatientID": "ID9876543", "PatientBirthDate": "19470312"}


def write_series(folder, voxels=IMAGE, grid=GRID, number=1, prefix="IM", skip=(), compress=False, **tags):
    """Classic files without extension, named in shuffled order. A tag may be a function of the slice's index."""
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
        file.set_pixel_data(np.ascontiguousarray(voxels[:, :, k].T + k, np.int16), "MONOCHROME2", 16)
        file.update({key: value(k) if callable(value) else value for key, value in (IDENTITY | tags).items()})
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


def moved(x=0, y=0, z=0, orientation="LPS"):
    return Grid.of(SHAPE, GRID.spacing, axis_directions(orientation), GRID.origin + np.array([x, y, z]))


def scans_in(folder):
    found = find_scans(folder)
    assert not found.problems
    return [read_image(case.channels[0]) for case in found.cases]


def rewritten(folder, change, **how):
    for path in [*folder.iterdir()]:
        file = pydicom.dcmread(path)
        change(file)
        pydicom.dcmwrite(path, file, **how)
    return folder


SPOILED = {"SeriesInstanceUID": "1.2.3", "SOPInstanceUID": "1.2.3", "InstanceNumber": lambda k: k + 1}


@pytest.mark.parametrize(
    ("folder", "grid", "slices", "tags"),
    [
        ("b", GRID, 12, {}),
        ("b", GRID, 9, {}),
        ("b", moved(z=1), 12, {}),
        ("b", moved(z=0.001), 12, {"InstanceNumber": 1, "EchoTime": 2}),
        ("b", moved(z=60), 12, {}),
        ("b", moved(7, 3, 5), 12, {"InstanceNumber": 1}),
        ("a", moved(7, 3, 5), 12, {}),
        ("a", moved(7, 3, 90), 12, {}),
        ("a", GRID, 12, {"PatientID": "other"}),
        ("a", GRID, 12, {"SeriesDescription": "after contrast"}),
    ],
)
def test_two_scans_under_one_uid_are_two_cases(tmp_path, folder, grid, slices, tags):
    other = noisy_image(1)[:, :, :slices]
    write_series(tmp_path / "a", prefix="A", **SPOILED)
    write_series(tmp_path / folder, other, grid, prefix="B", **SPOILED | tags)
    first, second = scans_in(tmp_path)
    assert_equal_in_patient_space(first)
    assert_equal_in_patient_space(second, other, Grid(other.shape, grid.affine))


@pytest.mark.parametrize(
    "tags",
    [
        {"SeriesInstanceUID": lambda k: f"1.2.{k}", "StudyInstanceUID": lambda k: f"1.3.{k}"},
        {"SeriesInstanceUID": "", "SeriesNumber": None, "InstanceNumber": None},
        {"PatientID": lambda k: f"random{k}", "SOPInstanceUID": "1.2.3"},
        {"AcquisitionNumber": lambda k: k, "TriggerTime": lambda k: 600 + k % 3},
    ],
)
def test_one_scan_with_tags_that_vary_or_are_gone_is_one_case(tmp_path, tags):
    write_series(tmp_path / "a", **tags)
    write_series(tmp_path / "b", noisy_image(1), **tags)
    assert [volume.voxels.tolist() for volume in scans_in(tmp_path)] == [IMAGE.tolist(), noisy_image(1).tolist()]


@pytest.mark.parametrize(
    "folders",
    [
        [range(7), range(7, 12)],
        [range(11), [11]],
        [range(0, 12, 2), range(1, 12, 2)],
        [range(8), range(5, 12)],
        [[k] for k in range(12)],
    ],
)
def test_a_series_that_spills_over_folders_is_one_case(tmp_path, folders):
    for number, own in enumerate(folders):
        write_series(tmp_path / str(number), skip={*range(12)} - {*own})
    (volume,) = scans_in(tmp_path)
    assert_equal_in_patient_space(volume)


@pytest.mark.parametrize(
    ("grid", "shape", "tags"),
    [
        (moved(orientation="PSL"), (16, 14, 1), {}),
        (moved(z=24, orientation="LIP"), (16, 14, 1), {}),
        (moved(orientation="PSL"), (16, 14, 2), {}),
        (moved(z=4), (8, 8, 1), {}),
        (moved(z=4), (16, 14, 1), {"ImageType": ["DERIVED", "SECONDARY"]}),
        (moved(z=24), (16, 14, 1), {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
    ],
)
def test_a_reference_picture_in_the_series_is_passed_over(tmp_path, grid, shape, tags):
    write_series(tmp_path, ImageType=["ORIGINAL", "PRIMARY", "M"])
    picture = noisy_image(1, (*shape[:2], 12))[:, :, : shape[2]]
    write_series(tmp_path, picture, grid, prefix="R", **{"ImageType": ["ORIGINAL", "PRIMARY", "M"]} | tags)
    assert_equal_in_patient_space(*scans_in(tmp_path))
    assert_equal_in_patient_space(read_image(tmp_path))
    assert "not a volume" in find_scans(tmp_path).notes[0]


def test_slabs_that_are_shifted_against_each_other_are_not_two_scans(tmp_path):
    write_series(tmp_path, skip=range(6))
    write_series(tmp_path, grid=moved(x=3), skip=range(6, 12))
    with pytest.raises(UserError, match="unevenly spaced"):
        scans_in(tmp_path)


def test_scouts_and_the_cine_of_one_slice_are_listed_and_skipped(tmp_path):
    write_series(tmp_path)
    for letters in ("LPS", "PSL", "LIP"):
        write_series(tmp_path, IMAGE[:, :, :5], moved(orientation=letters), number=2, prefix=letters)
    write_series(tmp_path, number=3, prefix="C", ImagePositionPatient=[0, 0, 0], TriggerTime=lambda k: 30 * k)
    assert_equal_in_patient_space(*scans_in(tmp_path))
    assert "27 DICOM images" in find_scans(tmp_path).notes[0]


@pytest.mark.parametrize("tags", [{}, {"compress": True}, {"AcquisitionNumber": 2, "InstanceNumber": 99}])
def test_slices_that_were_exported_twice_are_dropped_only_if_they_are_identical(tmp_path, tags):
    write_series(tmp_path)
    write_series(tmp_path, prefix="again", skip=range(4, 12), **tags)
    assert_equal_in_patient_space(*scans_in(tmp_path))
    write_series(tmp_path, noisy_image(1), prefix="again", skip=range(4, 12), **tags)
    with pytest.raises(UserError, match=r"several different images|2 volumes"):
        read_image(tmp_path)


@pytest.mark.parametrize(
    ("tags", "listed"),
    [
        (lambda n: {"TriggerTime": lambda k: 300 * n + 2.5 * (k % 5)}, "2: trigger time 600 to 610"),
        (lambda n: {"TriggerTime": lambda k: 20 * n + 10 * k}, "0: trigger time 0 to 110"),
        (lambda n: {"TriggerTime": (0, 37.5, 75)[n]}, "1: trigger time 37.5"),
        (lambda n: {"InversionTime": (90, 250, 1000)[n]}, "2: inversion time 1000"),
        (lambda n: {"EchoNumbers": n + 1}, "0: echo 1"),
        (lambda n: {"ImageType": ["DERIVED", "PRIMARY", "DIXON", ("FAT", "WATER", "IN_PHASE")[n]]}, "1: .*WATER"),
        (lambda n: {"InstanceNumber": lambda k: 12 * n + k}, "2: repeat 3"),
        (lambda n: {"InstanceNumber": lambda k: 3 * k + n}, "2: repeat 3"),
    ],
)
def test_each_of_three_volumes_in_a_series_can_be_picked(tmp_path, tags, listed):
    volumes = [noisy_image(n) * (np.arange(12) > 0) for n in range(3)]
    for n, voxels in enumerate(volumes):
        write_series(tmp_path, voxels, prefix=f"{2 - n}_", **tags(n))
    with pytest.raises(UserError, match=f"3 volumes.*{listed}.*volume=0 to volume=2"):
        read_image(tmp_path)
    for n, voxels in enumerate(volumes):
        assert_equal_in_patient_space(read_image(tmp_path, n), voxels)


def test_a_phase_that_lacks_a_slice_is_not_filled_from_the_next(tmp_path):
    for n in range(3):
        write_series(
            tmp_path, noisy_image(n), prefix=f"{n}_", skip=[5] * (n == 0), TriggerTime=lambda k, n=n: 300 * n + k
        )
    with pytest.raises(UserError, match="images are missing"):
        read_image(tmp_path, 0)


@pytest.mark.parametrize("implicit_vr", [False, True])
@pytest.mark.parametrize("parts", [(0, 1), (0, 1, 2, 3)])
def test_ge_marks_the_magnitude_in_a_private_tag(tmp_path, parts, implicit_vr):
    def marked(file):
        file.add_new((0x0043, 0x102F), "SS", int(file.ImageComments))
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit_vr else uid.ExplicitVRLittleEndian

    for part in parts:
        write_series(
            tmp_path,
            noisy_image(part),
            prefix=f"{3 - part}_",
            Manufacturer="GE MEDICAL SYSTEMS",
            ImageComments=str(part),
        )
    assert_equal_in_patient_space(read_image(rewritten(tmp_path, marked)))


def test_a_real_part_beside_its_magnitude_is_the_users_choice(tmp_path):
    for n, part in enumerate("MR"):
        write_series(tmp_path, noisy_image(n), prefix=part, ImageType=["ORIGINAL", "PRIMARY", f"{part}_IR", part, "IR"])
    with pytest.raises(UserError, match="2 volumes"):
        read_image(tmp_path)


@pytest.mark.parametrize("echoes", [(2, 5), (2, 2)])
def test_an_enhanced_file_is_parted_and_stacked_like_a_series(tmp_path, echoes):
    def item(**tags):
        own = pydicom.Dataset()
        own.update(tags)
        return [own]

    frames = [(n, k) for n in range(2) for k in np.random.default_rng(0).permutation(12)]
    (file,) = item(SOPClassUID=uid.EnhancedMRImageStorage, SOPInstanceUID="1.2", Modality="MR")
    file.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        PixelMeasuresSequence=item(PixelSpacing=[1.5, 1]),
    )
    file.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=GRID.to_patient((0, 0, k)).tolist()),
            MREchoSequence=item(EffectiveEchoTime=echoes[n]),
        )[0]
        for n, k in frames
    ]
    file.set_pixel_data(np.array([noisy_image(n)[:, :, k].T for n, k in frames]), "MONOCHROME2", 16)
    file.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    for n in range(2):
        assert_equal_in_patient_space(read_image(tmp_path / "a.dcm", n), noisy_image(n))


def test_monochrome1_is_turned_the_right_way_up(tmp_path):
    assert_equal_in_patient_space(
        read_image(write_series(tmp_path, 4095 - IMAGE, PhotometricInterpretation="MONOCHROME1"))
    )


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
@pytest.mark.parametrize("cut", ["nothing", "preamble", "meta"])
def test_deflated_files_and_those_with_no_preamble(tmp_path, syntax, cut):
    if cut == "meta" and syntax.is_deflated:
        syntax = uid.ExplicitVRLittleEndian
    rewritten(write_series(tmp_path), lambda file: setattr(file.file_meta, "TransferSyntaxUID", syntax))
    for path in tmp_path.iterdir():
        content = path.read_bytes()
        meta_end = 144 + int.from_bytes(content[140:144], "little")
        path.write_bytes(content[{"nothing": 0, "preamble": 132, "meta": meta_end}[cut] :])
    assert_equal_in_patient_space(*scans_in(tmp_path))


def flat_jpeg(value):
    """8 × 8 pixels of one value from 3072 to 4095, as lossy JPEG at 12 bits. Each Huffman table has one code."""

    def segment(marker, content):
        return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content

    tables = b"".join(bytes([kind, 1, *[0] * 15, symbol]) for kind, symbol in ((0x00, 11), (0x10, 0)))
    scan = struct.pack(">H", (value - 2048) << 4 | 0b0111).replace(b"\xff", b"\xff\0")
    frame = struct.pack(">BHHBBBB", 12, 8, 8, 1, 1, 0x11, 0)
    segments = (0xDB, bytes([0, *[8] * 64])), (0xC1, frame), (0xC4, tables), (0xDA, bytes([1, 1, 0, 0, 63, 0]))
    return b"\xff\xd8" + b"".join(segment(*own) for own in segments) + scan + b"\xff\xd9"


# 8 × 8 pixels that count up in steps of 50.
HTJ2K = bytes.fromhex(
    "ff4fff5100294000000000080000000800000000000000000000000800000008000000000000000000010f0101ff500008000200000009ff"
    "52000c00020001000104044001ff5c00072088888888ff90000a0000000000530001ff93c0002e9cff7fbff937ff77f16ffe177c63bfe9fe"
    "37bf63bf957f5dbfc7cfd50df102f500f597420031b800c0002a20001560a2288aaa708275001e7bf4e8f1c04201ecb600ffd9"
)


def encoded_series(folder, syntax, frame_of):
    def encoded(file):
        file.file_meta.TransferSyntaxUID, file.BitsStored, file.HighBit, file.PixelRepresentation = syntax, 12, 11, 0
        file.PixelData = encapsulate([frame_of(-int(file.RescaleIntercept))])
        file["PixelData"].VR, file.RescaleIntercept = "OB", 0

    return rewritten(write_series(folder, IMAGE[:8, :8, :3]), encoded)


def test_htj2k(tmp_path):
    volume = read_image(encoded_series(tmp_path, uid.HTJ2KLossless, lambda _: HTJ2K))
    assert np.array_equal(volume.voxels[:, :, 1].T.ravel(), 50 * np.arange(64))


def test_lossy_jpeg_at_12_bits(tmp_path):
    volume = read_image(encoded_series(tmp_path, uid.JPEGExtended12Bit, lambda k: flat_jpeg(3100 + 300 * k)))
    assert volume.voxels[3, 4].tolist() == [3100, 3400, 3700]


@pytest.mark.parametrize(
    ("syntax", "frame", "package"),
    [(uid.JPEGExtended12Bit, flat_jpeg(3100), "pylibjpeg-libjpeg"), (uid.HTJ2KLossless, HTJ2K, "pylibjpeg-openjpeg")],
    ids=["JPEG", "HTJ2K"],
)
def test_a_missing_plug_in_is_named(tmp_path, monkeypatch, syntax, frame, package):
    monkeypatch.delitem(get_decoder(syntax)._available, "pylibjpeg")
    with pytest.raises(UserError, match=f"is not installed. Install it: pip install pylibjpeg {package}"):
        read_image(encoded_series(tmp_path, syntax, lambda _: frame))


def test_a_video_is_not_called_damaged(tmp_path):
    with pytest.raises(UserError, match=r"no decoder for its format, MPEG2.*uncompressed"):
        read_image(encoded_series(tmp_path, uid.MPEG2MPML, lambda _: b"film"))


@pytest.mark.parametrize("spoiled", [11, 12])
def test_an_error_that_many_files_share_is_a_few_lines(tmp_path, spoiled):
    for path in [*write_series(tmp_path).iterdir()][:spoiled]:
        path.write_bytes(path.read_bytes()[:200])
    (problem,) = find_scans(tmp_path).problems
    assert "The same goes for IM" in str(problem)
    with pytest.raises(UserError) as caught:
        read_image(tmp_path)
    assert len(str(caught.value).replace(str(tmp_path), "")) < 250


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
