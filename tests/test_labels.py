"""The forms that labels come in."""

import json

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
from helpers import BODY, BODY_ML, GRID, SHAPE, box_mask, grids, noisy_image, rows, save
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.sr.codedict import codes
from skimage.draw import polygon2mask
from test_dicom import IMAGE, SPOILED, moved, write_series
from test_layouts import SIDE, names, together, volumes
from test_reading import RAS, refusal

from autoatria import api
from autoatria.datasets.loose import find_scans
from autoatria.datasets.phantom import make_phantom
from autoatria.errors import UserError
from autoatria.io.contours import filled
from autoatria.io.dicom_seg import write_dicom_seg
from autoatria.io.label_volumes import are_labels
from autoatria.io.reader import on_grid, read_image, read_mask

BOTH = box_mask()
BOTH[SIDE] = 2
ATRIA = {"LA": [BODY_ML] * 2, "RA": [BODY_ML / 2] * 2}


def binary(value, inside=255):
    return (value == BOTH).astype(np.uint8) * inside


def save_cases(root, scan, mask):
    """Two cases, `a` and `b`, with a file for each atrium."""
    for seed, case in enumerate("ab"):
        save(root / scan.format(case=case), noisy_image(seed))
        for value, name in enumerate(ATRIA, 1):
            save(root / mask.format(case=case, name=name), binary(value))
    return root


def save_stack(path, *steps):
    stack = np.stack(steps, -1).astype(np.uint8)
    return save(path, stack)


@pytest.mark.parametrize(
    ("scan", "mask"),
    [
        ("{case}/mri.nii", "{case}/segmentations/{name}.nii"),
        ("{case}/{case}.nrrd", "{case}/{case}_{name}_mask.nrrd"),
        ("{case}/t1.nii.gz", "{case}/{name}.mha"),
        ("images/{case}.nii", "labels/{case}/{name}.nii.gz"),
        ("images/{case}.nii", "labels/{name}/{case}.nii"),
        ("images/{case}.nii", "labels/{case}_{name}.nii"),
        ("sub-{case}/anat/sub-{case}_T1w.nii", "derivatives/x/sub-{case}/anat/sub-{case}_label-{name}_mask.nii"),
    ],
)
def test_a_binary_file_for_each_structure(data, prepare, scan, mask):
    save_cases(data, scan, mask)
    assert volumes(prepare()) == ATRIA
    assert len(find_scans(data).cases) == 2


def test_structure_files_may_be_missing_overlap_and_be_picked_among(data, prepare, capsys, tmp_path):
    save_cases(data, "{case}/mri.nii", "{case}/{name}.nii")
    (data / "b/RA.nii").unlink()
    save(data / "a/heart.nii", np.pad(np.ones((14, 12, 10), np.uint8), 1))
    first, second = prepare().fingerprint.cases
    assert [round(own.volume_ml, 2) for own in first.structures.values()] == [BODY_ML, BODY_ML / 2, 4.23]
    assert second.unlabelled == [2, 3]
    printed = capsys.readouterr().out
    assert "no file for RA, so it is unlabelled: b" in printed
    assert "'heart' and 'LA' overlap in 180 voxels" in printed
    done = api.mesh(data, tmp_path / "out", labels="heart").done
    assert done["a"].measures["heart"].volume_ml == pytest.approx(5.04)
    save(data / "a/LA.nii", BOTH)
    with pytest.raises(UserError, match="stands for one structure, LA, but holds several values"):
        prepare()


@pytest.mark.parametrize("name", ["label", "manual"])
def test_a_folder_for_each_case_with_one_mask(data, prepare, name):
    write_series(data / "a/dicom")
    save(data / "b/scan.nii", noisy_image(1))
    for case in "ab":
        save(data / case / f"{name}.nii", BOTH)
    assert volumes(prepare(labels="LA:1,RA:2")) == ATRIA
    save(data / "b/second.nii", noisy_image(2))
    with pytest.raises(UserError, match=r"several scans \(scan.nii, second.nii\)"):
        prepare()


@pytest.mark.parametrize(
    ("titles", "mask"),
    [
        ("label,label2", "{case}/{name}.nii"),
        ("Mask 1,Mask 2", "{name}/{case}.nii"),
        ("label,label", "{case}_{name}.nii"),
        ("label_LA,label_RA", "{name}{case}{name}.nii"),
        ("LA mask,RA mask path", "{name}{case}{name}.nii"),
    ],
)
def test_a_table_with_a_column_for_each_structure(data, prepare, titles, mask):
    save_cases(data, "{case}.nii", mask)
    lines = [",".join([f"{case}.nii", *(mask.format(case=case, name=name) for name in ATRIA), "AB"]) for case in "ab"]
    (data / "cases.csv").write_text("\n".join([f"image,{titles},labelled by", *lines]))
    assert volumes(prepare()) == ATRIA


def test_bids_finds_each_masks_scan_its_names_and_its_patient(data, prepare, capsys):
    for seed, name in enumerate(["sub-1_ses-1", "sub-1_ses-2", "sub-2_ses-1"]):
        folder = f"{name.replace('_', '/')}/anat"
        save(data / folder / f"{name}_T1w.nii.gz", noisy_image(seed))
        save(data / "derivatives/manual" / folder / f"{name}_dseg.nii.gz", BOTH)
        save(data / "derivatives/denoised" / folder / f"{name}_desc-clean_T1w.nii.gz", noisy_image(seed))
    save(data / "sub-3/anat/sub-3_T1w.nii", noisy_image(9))
    (data / "derivatives/manual/dseg.tsv").write_text("Index\tName\r\n0\tbackground\r\n\t\r\n1.0\tLA\r\n2\tRA \r\n")
    prepared = prepare()
    assert (len(names(prepared)), prepared.plan.names) == (3, {1: "LA", 2: "RA"})
    assert together(prepared, "sub-1_ses-1_T1w", "sub-1_ses-2_T1w")
    assert "1 scan with no mask: sub-3_T1w.nii" in capsys.readouterr().out
    assert len(find_scans(data).cases) == 4
    save(data / "sub-2/ses-1/anat/sub-2_ses-1_T2w.nii", noisy_image(7))
    with pytest.raises(UserError, match="Start its name with its scan's whole name"):
        prepare()
    mask = data / "derivatives/manual/sub-2/ses-1/anat/sub-2_ses-1_dseg.nii.gz"
    mask.rename(mask.with_name("sub-2_ses-1_T2w_dseg.nii.gz"))
    assert names(prepare())[-1] == "sub-2_ses-1_T2w"


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("classes", [(0, 1, 2), (1, 2), (1, 2, 0), (0, 1, 2, 3)])
def test_one_hot_masks(tmp_path, suffix, classes):
    path = save_stack(tmp_path / f"a{suffix}", *(value == BOTH for value in classes))
    assert np.array_equal(read_mask(path).voxels, BOTH)
    assert np.array_equal(read_mask(path, choice=1).voxels, BOTH)


def test_the_time_points_of_a_mask_are_picked_with_those_of_its_scan(data, prepare):
    for seed in range(2):
        save(data / f"images/{seed}.nii", np.stack([noisy_image(seed), noisy_image(seed + 5)], -1))
        save_stack(data / f"labels/{seed}.nii", box_mask(), box_mask() * (np.arange(12) < 7))
    with pytest.raises(UserError, match="volume=0 to volume=1"):
        prepare()
    assert volumes(prepare(volume=1)) == {"label_1": [round(BODY_ML * 0.8, 4)] * 2}


def test_a_decathlon_image_with_four_axes_is_channels(data, prepare, tmp_path):
    for seed in range(2):
        save(data / f"imagesTr/c{seed}.nii.gz", np.stack([noisy_image(seed), noisy_image(seed + 5) + 1000], -1))
        save(data / f"labelsTr/c{seed}.nii.gz", box_mask())
    (data / "dataset.json").write_text(
        json.dumps({"labels": {"0": "", "1": "LA"}, "modality": {"0": "T2", "1": "ADC"}})
    )
    prepared = prepare()
    assert [channel.name for channel in prepared.plan.channels] == ["T2", "ADC"]
    assert [low >= 1000 for low, _ in prepared.fingerprint.cases[0].limits] == [False, True]
    case = find_scans(data / "imagesTr", channels=2).cases[1]
    assert np.array_equal(read_image(case.channels[1]).voxels, noisy_image(6) + 1000)


SNAP = """\
################################################
# ITK-SnAP Label Description File
################################################
    0     0    0    0        0  0  0    "Clear Label"
    1   255    0    0        1  1  1    "LA"
    2     0  255    0     0.75  1  1    "RA"
    3     0    0  255        1  1  1    "Label 3"
"""


@pytest.mark.parametrize("place", ["labels.txt", "labels/atria.label"])
def test_itk_snaps_label_descriptions_name_the_values(data, prepare, tmp_path, place):
    for seed in range(2):
        save(data / f"images/{seed}.nii", noisy_image(seed))
        save(data / f"labels/{seed}.nii", BOTH)
    (data / "notes.txt").write_bytes("été".encode("cp1252"))
    (data / place).write_bytes(SNAP.replace("\n", "\r\n").encode("utf-8-sig"))
    assert volumes(prepare()) == ATRIA
    (data / "labels/atria.label").write_text(SNAP)
    assert [*api.mesh(data / "labels/0.nii", tmp_path / "out").done["0"].measures] == ["LA", "RA"]
    (data / "other.txt").write_text(SNAP.replace("RA", "appendage"))
    with pytest.raises(UserError, match=r"calls value 2 '(RA|appendage)', and another file calls it"):
        prepare()


@pytest.mark.parametrize(
    ("voxels", "fields"),
    [
        (BOTH, {"Segment0_LabelValue": 1, "Segment1_LabelValue": 2}),
        (BOTH, {}),
        (np.stack([binary(1, 1), binary(2)], -1), {}),
    ],
)
def test_slicer_files_with_no_layer_fields(tmp_path, voxels, fields):
    volume = read_mask(save(tmp_path / "a.seg.nrrd", voxels, Segment0_Name="LA", Segment1_Name="RA", **fields))
    assert (volume.names, volume.voxels.tolist()) == ({1: "LA", 2: "RA"}, BOTH.tolist())


def write_seg(folder, mask=BOTH, grid=GRID, named=None, voxels=IMAGE, **tags):
    scan = read_image(write_series(folder / "scan", voxels, grid, **tags))
    turned = on_grid(type(scan)(mask, grid), scan.grid, "", "")
    write_dicom_seg(folder / "seg.dcm", turned, named or {1: "LA", 2: "RA"}, scan.slices)
    return folder / "seg.dcm"


@settings(max_examples=5)
@given(grids((15, 13, 12)))
def test_our_dicom_seg_is_read_back_by_name(tmp_path_factory, grid):
    mask = BOTH[:15, :13].copy()
    mask[:, :, 5] = 0
    path = write_seg(tmp_path_factory.mktemp("seg"), mask, grid, voxels=IMAGE[:15, :13], SliceThickness=7)
    volume = read_mask(path)
    assert volume.names == {1: "LA", 2: "RA"}
    assert np.array_equal(on_grid(volume, grid, path, "scan"), mask)
    assert np.array_equal(on_grid(read_mask(path, {"ra": 9}), grid, path, "scan"), 9 * (mask == 2))
    refusal(path, "it is a mask, not a scan")


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    "tags",
    [
        {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "ANON", "StudyTime": "999999"},
        {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë"},
        {"PatientName": "Surname only", **SPOILED},
        {"SeriesInstanceUID": lambda k: f"1.2.{k}", "FrameOfReferenceUID": lambda k: f"1.3.{k}"},
    ],
)
def test_dicom_seg_is_written_for_anonymised_scans_with_labels_in_any_script(tmp_path, tags, caplog):
    named = {1: "左心房", 2: "правое предсердие"}
    volume = read_mask(write_seg(tmp_path, named=named, **tags))
    assert (volume.names, on_grid(volume, GRID, "", "").tolist()) == (named, BOTH.tolist())
    assert pydicom.dcmread(tmp_path / "seg.dcm").PatientName == tags.get("PatientName", "Secret^Surname")
    assert "Surname" not in caplog.text


@pytest.mark.parametrize("kind", ["LABELMAP", "FRACTIONAL"])
def test_the_other_kinds_of_dicom_seg(tmp_path, kind):
    blank = dict.fromkeys(["PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"], "")
    write_series(tmp_path / "scan", StudyInstanceUID="1.2", FrameOfReferenceUID="1.3", SliceThickness=2, **blank)
    sources = [pydicom.dcmread(piece.path) for piece in read_image(tmp_path / "scan").slices]
    tissue = codes.SCT.Tissue
    segments = [highdicom.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL") for n, name in enumerate(ATRIA, 1)]
    seg = highdicom.seg.Segmentation(sources, BOTH.T, kind, segments, "1.4", 2, "1.5", 1, "x", "x", "1", "1")
    seg.save_as(tmp_path / "seg")
    assert np.array_equal(on_grid(read_mask(tmp_path / "seg"), GRID, "", ""), BOTH)


def write_rtstruct(path, regions, grid=GRID):
    """Each region is a list of contours, each of which is a list of voxel indices."""
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID, file.Modality = pydicom.uid.RTStructureSetStorage, "1.2", "RTSTRUCT"
    file.StructureSetROISequence, file.ROIContourSequence = [], []
    for number, (name, contours) in enumerate(regions.items(), 1):
        named, drawn = pydicom.Dataset(), pydicom.Dataset()
        named.ROINumber, named.ROIName, drawn.ReferencedROINumber = number, name, number
        drawn.ContourSequence = [pydicom.Dataset() for _ in contours]
        for contour, points in zip(drawn.ContourSequence, contours):
            contour.ContourGeometricType = "CLOSED_PLANAR" if len(points) > 1 else "POINT"
            contour.ContourData = grid.to_patient(points).round(3).ravel().tolist()
            contour.NumberOfContourPoints = len(points)
        file.StructureSetROISequence.append(named)
        file.ROIContourSequence.append(drawn)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


def rectangles(region, margin=0.5):
    """Contours along a box's faces, or with no margin through its outermost voxels."""
    (left, right), (top, bottom) = ((axis.start - margin, axis.stop - 1 + margin) for axis in region[:2])
    corners = (left, top), (right, top), (right, bottom), (left, bottom)
    return [[(*corner, k) for corner in corners] for k in range(region[2].start, region[2].stop)]


@settings(max_examples=8)
@given(grids(), st.sampled_from([0, 0.5]))
def test_rtstruct_contours_are_filled_on_their_scans_grid(tmp_path_factory, grid, margin):
    hole, expected = np.s_[6:8, 5:7, 4:6], BOTH.copy()
    expected[hole] = 0
    regions = {"LA": rectangles(BODY, margin) + rectangles(hole), "RA": rectangles(SIDE, margin), "mark": [[(1, 1, 1)]]}
    volume = read_mask(write_rtstruct(tmp_path_factory.mktemp("rt") / "rs.dcm", regions, grid))
    assert volume.names == {1: "LA", 2: "RA"}
    assert np.array_equal(on_grid(volume, grid, "", ""), expected)


@given(st.integers(0, 10**6))
def test_any_polygon_is_filled_as_scikit_image_fills_it(seed):
    points = np.random.default_rng(seed).uniform(0, 13, (7, 2))
    ours = filled("", [GRID.to_patient(np.column_stack([points, [4] * 7]))], GRID)[:, :, 4]
    theirs = polygon2mask(SHAPE[:2], points)
    assert np.count_nonzero(ours != theirs) <= 7
    assert np.count_nonzero(theirs & ~ours) <= 1


def test_contours_of_another_scan_are_refused(tmp_path):
    volume = read_mask(write_rtstruct(tmp_path / "rs.dcm", {"LA": rectangles(BODY)}))
    for grid, words in ((moved(z=1), "no one set of slices"), (moved(x=30), "outside the scan")):
        with pytest.raises(UserError, match=words):
            on_grid(volume, grid, "", "")


def test_dicom_masks_are_planned_meshed_and_scored(data, prepare, tmp_path):
    write_series(data / "images/a")
    write_series(data / "images/b", noisy_image(1))
    write_rtstruct(data / "labels/a.dcm", {"RA": rectangles(SIDE), "LA": rectangles(BODY)})
    write_seg(tmp_path).rename(data / "labels/b.dcm")
    assert volumes(prepare()) == ATRIA
    for summary in api.mesh(data / "labels", tmp_path / "out").done.values():
        assert {name: own.volume_ml for name, own in summary.measures.items()} == pytest.approx(
            {"LA": 0.54, "RA": 0.27}
        )
    for case in "ab":
        save(tmp_path / f"ours/{case}.nii", box_mask())
    scores = api.evaluate(tmp_path / "ours", data / "labels", tmp_path / "scores", labels="LA").scores
    assert [score.dice for score in scores] == [1, 1]


@pytest.mark.parametrize("name", ["t1.nii.gz", "t1.nii", "t1.nrrd", "t1.mhd", "t1.hdr"])
@pytest.mark.parametrize("compress", [False, True])
def test_a_label_volume_is_never_a_scan_whatever_its_name(tmp_path, name, compress):
    save(tmp_path / "one" / name, BOTH * 0.9999, compress=compress)
    save(tmp_path / "two" / name.replace("t1", "mask"), IMAGE.astype(np.uint8), compress=compress)
    save(tmp_path / "two/empty_seg.nii", BOTH * 0)
    save_stack(tmp_path / "hot.nii", BOTH == 0, BOTH > 0)
    found = find_scans(tmp_path)
    assert [case.name for case in found.cases] == ["mask"]
    assert "Skipped 3 masks" in found.notes[0]
    refusal(tmp_path / "one" / name, "it is a mask, not a scan", find_scans)


@pytest.mark.workers
def test_a_worker_tells_the_masks_that_itk_has_to_read(tmp_path):
    save(tmp_path / "a.nrrd", IMAGE)
    save(tmp_path / "b.nrrd", BOTH)
    assert [case.name for case in find_scans(tmp_path).cases] == ["a"]


def test_masks_are_told_from_scans_by_their_flatness():
    image, mask, _ = make_phantom(0, (3, 3, 3))
    bytes_ = np.rint(np.interp(image, (image.min(), image.max()), (0, 255)))
    atlas = np.kron(np.arange(1, 65).reshape(4, 4, 4), np.ones((8, 8, 8), np.uint8))
    assert all(map(are_labels, (mask, atlas, atlas // 4, np.pad(atlas, 60))))
    assert not any(are_labels(np.kron(bytes_[::times, ::times, ::times], np.ones([times] * 3))) for times in (2, 3, 4))
    assert not any(map(are_labels, (image, bytes_, bytes_ // 8, bytes_ * (mask > 0), bytes_.repeat(4, 2))))


def test_a_label_volume_in_dicom_or_in_memory_is_not_segmented(tmp_path, trained):
    write_series(tmp_path / "in", BOTH)
    api.predict(tmp_path / "in", tmp_path / "out", trained)
    assert "it is a mask, not a scan" in rows(tmp_path / "out/results.csv")[0]["flags"]
    with pytest.raises(UserError, match="it is a mask, not a scan"):
        api.load_model(trained).predict(nibabel.Nifti1Image(BOTH, RAS))


def test_swapped_scans_and_masks_are_noticed_at_8_bits_too(data, prepare):
    save(data / "images/a.nii", box_mask())
    save(data / "labels/a.nii", IMAGE.astype(np.uint8))
    with pytest.raises(UserError, match="Swap them"):
        prepare()
