import json

import numpy as np
import pytest
from helpers import BODY, BODY_ML, GRID, SHAPE, box_mask, noisy_image, plain_dataset, save, save_segments
from test_dicom import write_series

from autoatria.errors import UserError
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.geometry.orientation import Turn

SIDE = np.s_[11:14, 3:9, 3:8]


def volumes(prepared):
    """Each structure's volume in each case."""
    cases = prepared.fingerprint.cases
    return {
        name: [round(c.structures[label].volume_ml, 4) for c in cases] for label, name in prepared.plan.names.items()
    }


def names(prepared):
    return [case.name for case in prepared.fingerprint.cases]


def together(prepared, *cases):
    return any({*cases} <= {*fold.val} for fold in prepared.splits.folds)


def test_decathlon_heart_gets_its_true_orientation(data, prepare, capsys):
    grid = Grid.of(SHAPE, (1.25, 1.25, 1.37), axis_directions("RAS"))
    for n in range(2):
        save(data / f"imagesTr/la_00{n}.nii.gz", noisy_image(n), grid)
        save(data / f"labelsTr/la_00{n}.nii.gz", box_mask(), grid)
        (data / f"imagesTr/._la_00{n}.nii.gz").write_text("litter")
    (data / "dataset.json").write_text(json.dumps({"labels": {"0": "background", "1": "left atrium"}}))
    prepared = prepare()
    assert prepared.plan.names == {1: "left atrium"}
    assert prepared.plan.corrections[0].true.orientation == "ASR"
    assert prepared.fingerprint.cases[0].shape == (12, 16, 14)
    assert "Corrected 2 headers" in capsys.readouterr().out
    assert not prepare(orientation="RAS").plan.corrections


def test_nnunet_with_two_channels_and_its_own_splits(data, prepare):
    for n in range(3):
        save(data / f"imagesTr/c_{n}_0000.mha", noisy_image(n))
        save(data / f"imagesTr/c_{n}_0001.mha", noisy_image(n + 10) * 5 - 1000)
        save(data / f"labelsTr/c_{n}.mha", box_mask(2))
    manifest = {"labels": {"background": 0, "LA": 2}, "channel_names": {"1": "CT", "0": "LGE"}}
    (data / "dataset.json").write_text(json.dumps(manifest))
    folds = [{"train": ["c_0", "c_2"], "val": ["c_1"]}]
    (data / "splits_final.json").write_text(json.dumps(folds))
    prepared = prepare()
    assert names(prepared) == ["c_0", "c_1", "c_2"]
    assert [(c.name, bool(c.hounsfield)) for c in prepared.plan.channels] == [("LGE", False), ("CT", True)]
    assert prepared.splits.model_dump()["folds"] == folds

    save(data / "imagesTr/c_2_0000.mha", noisy_image(1))
    assert prepare().splits.folds[0].train == ["c_0"]
    (data / "imagesTr/c_2_0001.mha").unlink()
    with pytest.raises(UserError, match=r"c_2_0000.mha: its case has 1 channels, not 2"):
        prepare()


def test_2018_challenge(data, prepare):
    grid, wall = Grid.of(SHAPE, (1, 1, 1), np.eye(3)), np.zeros(SHAPE, np.uint8)
    wall[9:11, 3:9, 3:8] = 255
    for n, folder in enumerate(["Training Set/A", "Training Set/B", "Testing Set/C"]):
        for name, voxels in (("lgemri", noisy_image(n)), ("laendo", box_mask(255)), ("lawall", wall)):
            save(data / folder / f"{name}.nrrd", voxels, grid)
    (data / "Training Set/desktop.ini").write_text("litter")
    prepared = prepare()
    assert (names(prepared), prepared.plan.names) == (["A", "B"], {255: "LA"})
    assert prepared.plan.roi.spacing == (0.625, 0.625, 1.25)
    assert volumes(prepare(data / "Training Set", labels="LA,wall")) == {"LA": [0.0879] * 2, "wall": [0.0146] * 2}


def test_mm_whs_gives_both_atria(data, prepare):
    mask = box_mask(420)
    mask[5, 5, 5], mask[SIDE], mask[0] = 421, 550, 820
    for n, letters in enumerate(["LPS", "RSP"]):
        turn = Turn(*GRID.axes_along(axis_directions(letters)))
        for kind, voxels in (("image", noisy_image(n)), ("label", mask)):
            save(data / f"mr_train/mr_train_100{n}_{kind}.nii.gz", turn.apply(voxels), turn.apply_to_grid(GRID))
    prepared = prepare()
    assert prepared.plan.names == {420: "LA", 550: "RA"}
    assert volumes(prepared) == {"LA": [BODY_ML] * 2, "RA": [BODY_ML / 2] * 2}
    assert [case.shape for case in prepared.fingerprint.cases] == [SHAPE] * 2
    assert volumes(prepare(labels="atria:la+550")) == {"atria": [0.81] * 2}
    with pytest.raises(UserError, match="This dataset names LA, RA"):
        prepare(labels="LAA")


def test_lasc_gives_the_body(data, prepare):
    parts = box_mask(36)
    parts[SIDE], parts[0] = 37, 76
    for n, (case, name, mask) in enumerate(
        [("a001", "binary", box_mask(255)), ("b002", "std", parts), ("b003", "noclip", parts)]
    ):
        header = save(data / case / "image.mhd", noisy_image(n), compress=bool(n))
        header.write_text(header.read_text().replace("Orientation = RAI", "Orientation = ???"))
        save(data / case / f"gt_{name}.mhd", mask)
    assert volumes(prepare()) == {"LA": [BODY_ML] * 3}
    assert prepare(labels="LA,appendage").plan.names == {36: "LA", 37: "appendage"}


def test_lascarqs_takes_any_non_zero_value(data, prepare):
    for n, value in enumerate([420, 1]):
        save(data / f"train_data/train_{n}/enhanced.nii.gz", noisy_image(n))
        save(data / f"train_data/train_{n}/atriumSegImgMO.nii.gz", box_mask(value))
    prepared = prepare()
    assert (prepared.plan.names, volumes(prepared)) == ({420: "LA"}, {"LA": [BODY_ML] * 2})


@pytest.mark.parametrize(("wall", "right", "left"), [(1, 2, 3), (3, 1, 2)])
def test_mbas_finds_the_wall_by_its_thinness(data, prepare, wall, right, left):
    mask = np.zeros(SHAPE, np.uint8)
    mask[3:11, 2:10, 2:9], mask[BODY], mask[SIDE] = wall, left, right
    for n in range(2):
        save(data / f"MBAS_00{n}/MBAS_00{n}_gt.nii.gz", noisy_image(n))
        save(data / f"MBAS_00{n}/MBAS_00{n}_label.nii.gz", mask)
    plan = prepare().plan
    assert plan.names == {wall: "wall", right: "RA", left: "LA"}


def test_plain_folders_pair_any_mix_of_formats(data, prepare):
    save(data / "Images/a.nrrd", noisy_image(0))
    save(data / "Labels/A_seg.nii.gz", box_mask(7))
    write_series(data / "Images/b", noisy_image(1))
    save(data / "Labels/b.mhd", box_mask(7))
    prepared = prepare()
    assert (names(prepared), volumes(prepared)) == (["a", "b"], {"label_7": [BODY_ML] * 2})


def test_slicer_segments_are_matched_by_name_not_by_value(data, prepare):
    for n, segments in enumerate(([("LA", 0, 1, BODY), ("RA", 0, 2, SIDE)], [("ra", 0, 1, SIDE), ("LA", 1, 1, BODY)])):
        save(data / f"images/c{n}.nrrd", noisy_image(n))
        save_segments(data / "labels" / f"c{n}.seg.nrrd", segments)
    assert volumes(prepare()) == {"LA": [BODY_ML] * 2, "RA": [BODY_ML / 2] * 2}
    assert volumes(prepare(labels="right:RA")) == {"right": [BODY_ML / 2] * 2}


TABLE = [
    ["image", "label", "patient"],
    *([f"images/c{n}.nii.gz", f"labels/c{n}.nii.gz", f"P{n % 4}"] for n in range(5)),
]
CLEAN = "".join(",".join(row) + "\n" for row in TABLE)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        "My cases, 2026\n\n" + CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("image,label,patient", '"Image", Mask ,Patient ID').replace("/", "\\").replace("P0", " p0", 1),
    ],
)
def test_case_tables_as_people_save_them_keep_a_patient_in_one_fold(data, prepare, text):
    (plain_dataset(data) / "cases.csv").write_bytes(text.encode())
    prepared = prepare()
    assert names(prepared) == [f"c{n}" for n in range(5)]
    assert len(prepared.splits.folds) == 4
    assert together(prepared, "c0", "c4")


def test_many_problems_of_one_kind_are_one_line(data, prepare):
    for mask in [*(plain_dataset(data, 14) / "labels").iterdir()]:
        mask.unlink()
    with pytest.raises(UserError, match=r"c0.nii.gz: it has no mask.*The same goes for c1.nii.gz.* and 3 others. Add"):
        prepare()


def test_every_problem_is_reported_at_once(data, prepare):
    plain_dataset(data, 6)
    (data / "labels/c0.nii.gz").unlink()
    (data / "images/c1.nii.gz").unlink()
    (data / "images/c2.nii.gz").write_bytes(b"")
    save(data / "labels/c3.nii.gz", box_mask() * 0.5)
    save(data / "labels/c4.nii.gz", box_mask()[1:])
    with pytest.raises(UserError, match="5 problems") as caught:
        prepare()
    assert all(f"c{n}.nii.gz" in str(caught.value) for n in range(5))


def test_values_that_may_be_one_structure_are_not_guessed_at(data, prepare):
    save(plain_dataset(data) / "labels/c1.nii.gz", box_mask(255))
    with pytest.raises(UserError, match=r"labels=LA:1\+255"):
        prepare()
    assert volumes(prepare(labels="LA:1+255")) == {"LA": [BODY_ML] * 5}
    (data / "dataset.json").write_text('{"labels": {"background": 0, "LA": 1}}')
    with pytest.raises(UserError, match=r"c1.nii.gz: it holds values that the dataset does not name: 255"):
        prepare()


def test_empty_masks_and_absent_structures_are_named(data, prepare, capsys):
    both = box_mask()
    both[SIDE] = 2
    save(plain_dataset(data, 3) / "labels/c0.nii.gz", both)
    save(data / "labels/c1.nii.gz", box_mask(0))
    prepare()
    printed = capsys.readouterr().out
    assert "c1: its mask is empty" in printed
    assert "c2: its mask has no label_2" in printed


def test_one_scan_twice_stays_in_one_fold(data, prepare, capsys):
    plain_dataset(data, 8)
    save(data / "images/c6.nii.gz", noisy_image(1) * 3 + noisy_image(99) // 10)
    save(data / "images/c7.nii.gz", noisy_image(2)[:-3])
    save(data / "labels/c7.nii.gz", box_mask()[:-3])
    for seed in range(3):
        prepared = prepare(seed=seed)
        assert together(prepared, "c1", "c6")
        assert together(prepared, "c2", "c7")
    assert capsys.readouterr().out.count("look like one scan") == 6


@pytest.mark.parametrize(("cases", "folds", "words"), [(3, 3, "Folds: only 3"), (1, 0, "Folds: none")])
def test_few_cases_get_fewer_folds(data, prepare, capsys, cases, folds, words):
    plain_dataset(data, cases)
    assert len(prepare().splits.folds) == folds
    assert words in capsys.readouterr().out


def test_a_table_that_gives_no_patients_is_never_passed_over_in_silence(data, prepare, capsys):
    (plain_dataset(data) / "cases.csv").touch()
    with pytest.raises(UserError, match="the table is empty"):
        prepare()
    (data / "cases.csv").write_text("file,patient\nc0,P0\n")
    prepare()
    assert "No cases or patients are taken from cases.csv" in capsys.readouterr().out


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"Labels": {"Background": 0, " LA ": "1"},\r\n "channel_names": {"0": " ct "}}',
        '{"labels": {"1": "LA", "0": "background"}, "modality": ["CT"]}',
        '{"labels": {"background": 0, "LA": [1.0]}, "modality": "CT"}',
    ],
)
def test_manifests_as_people_write_them(data, prepare, text):
    (plain_dataset(data) / "dataset.json").write_bytes(text.encode())
    plan = prepare().plan
    assert (plan.names, bool(plan.channels[0].hounsfield)) == ({1: "LA"}, True)


@pytest.mark.parametrize("column", ["MRN", "participant_id", "Patient name", "Subject No.", "medical record number"])
def test_each_usual_patient_column_keeps_a_patient_in_one_fold(data, prepare, column):
    text = CLEAN.replace("patient", column).replace("P0", "007", 1).replace("P0", "7")
    (plain_dataset(data) / "cases.csv").write_text(text)
    assert together(prepare(), "c0", "c4")


def test_no_row_and_no_column_of_a_table_is_passed_over_in_silence(data, prepare, capsys):
    lines = [
        "case,age,image,label,MRN,Patient name",
        "# exported on Monday",
        "#1,61,images/c0.nii.gz,labels/c0.nii.gz,1,Doe",
        "#N/A,#N/A,images/c1.nii.gz,labels/c1.nii.gz,#N/A,",
        "c,,images/c2.nii.gz,labels/c2.nii.gz,#N/A,DOE",
        "d,,images/c3.nii.gz,labels/c3.nii.gz,#N/A,",
    ]
    (plain_dataset(data) / "cases.csv").write_text("\n".join(lines))
    prepared, printed = prepare(), capsys.readouterr().out
    assert (names(prepared), prepared.splits.groups) == (["#1", "c1", "c", "d"], [["#1", "c"], ["c1"], ["d"]])
    for words in (
        "are not used: age.",
        "name no file: 2.",
        "patient of its own: 4, 6.",
        "taken from MRN, Patient name.",
    ):
        assert words in printed
    (data / "cases.csv").write_text("\n".join(lines).replace("images/c0", "images/gone"))
    with pytest.raises(UserError, match=r"row 3 names .*gone"):
        prepare()
