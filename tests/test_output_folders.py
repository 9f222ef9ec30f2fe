"""Nothing in an output folder is lost, doubled or told that should not be."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import GRID, box_mask, command, load, plain_dataset, posix_only, rows, save
from test_dicom import write_series

from autoatria import UserError, api
from autoatria.io.reader import read_image
from autoatria.storage import locked


def place(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def visible(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".autoatria" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def cases(out):
    return sorted({row["case"] for row in rows(out / "results.csv")})


def test_mesh_never_removes_what_predict_made(phantoms, trained, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    place(phantoms / "scans/p10.nii.gz", data / "images/a.nii.gz")
    place(phantoms / "references/p10.nii.gz", data / "labels/a.nii.gz")
    api.predict(data / "images", out, trained)
    before = visible(out)
    assert "were made by 'predict'" in str(api.mesh(data, out).failures[0])
    assert visible(out) == before
    assert api.mesh(data, out, overwrite=True).exit_status == 0
    assert visible(out)["a.nii.gz"] == before["a.nii.gz"]
    assert visible(out).keys() > before.keys()


def test_a_case_keeps_one_name_and_one_row_as_its_folder_grows_shrinks_and_moves(tmp_path):
    def add(name, value):
        save(tmp_path / source / name, box_mask(value))

    def names():
        done = api.mesh(tmp_path / source, tmp_path / "out").done
        return {name: next(iter(own.structures)) for name, own in done.items()}

    source = "in"
    add("p1/lge.nii.gz", 1)
    assert names() == {"lge": "label_1"}
    add("p2/lge.nii.gz", 2)
    assert names() == {"lge": "label_1", "p2_lge": "label_2"}
    add("lge.nii.gz", 3)
    every = {"lge": "label_1", "p2_lge": "label_2", "lge_2": "label_3"}
    assert names() == every
    (tmp_path / "in").rename(tmp_path / (source := "moved"))
    assert names() == every
    shutil.rmtree(tmp_path / "moved/p1")
    (tmp_path / "moved/lge.nii.gz").unlink()
    assert names() == {"p2_lge": "label_2"}
    assert len(rows(tmp_path / "out/results.csv")) == 3


def test_a_name_takes_only_the_folders_that_it_needs(tmp_path):
    for name in ("Doe/one/a.nii", "Doe/two/a.nii", "Roe/mri/b.nii", "Poe/mri/b.nii", "Moe/c.nii", "Moe/c.nrrd"):
        save(tmp_path / "in" / name, box_mask())
    names = ["Poe_mri_b", "Roe_mri_b", "c_nii", "c_nrrd", "one_a", "two_a"]
    assert sorted(api.mesh(tmp_path / "in", tmp_path / "out").done) == names


def test_another_scan_at_the_same_path_keeps_the_earlier_result_aside(phantoms, trained, tmp_path, capsys):
    out = tmp_path / "out"
    api.predict(place(phantoms / "scans/p10.nii.gz", tmp_path / "in/a.nii.gz"), out, trained)
    before = visible(out)
    api.predict(place(phantoms / "scans/p11.nii.gz", tmp_path / "in/a.nii.gz"), out, trained)
    (aside,) = (out / "earlier").iterdir()
    assert visible(aside) == {
        name: own for name, own in before.items() if not name.startswith(("report.", "colours", "cohort"))
    }
    assert (
        f"a: Another input was at this path before. Its results are now in earlier/{aside.name}"
        in capsys.readouterr().out
    )
    assert (out / "a.nii.gz").read_bytes() != before["a.nii.gz"]
    assert [*api.mesh(out, tmp_path / "meshed").done] == ["a"]


def test_a_failed_rerun_shows_no_stale_measure_and_scores_as_a_miss(phantoms, trained, tmp_path):
    scans, out = shutil.copytree(phantoms / "scans", tmp_path / "in"), tmp_path / "out"
    api.predict(scans, out, trained)
    (scans / "p10.nii.gz").write_bytes(b"spoiled")
    assert api.predict(scans, out, trained).exit_status == 1
    (row,) = (row for row in rows(out / "results.csv") if row["case"] == "p10")
    assert (row["status"], row["volume_ml"], (out / "p10.nii.gz").exists()) == ("failed", "", True)
    scores = api.evaluate(out, phantoms / "references", tmp_path / "scores").scores
    assert [(score.case, score.dice > 0.8, score.dice == 0) for score in scores[::2]] == [
        ("p10", False, True),
        ("p11", True, False),
    ]


def test_nothing_in_an_output_folder_names_a_parent_folder(phantoms, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home, out = Path("cohort_secret/Doe_Jane_secret"), tmp_path / "results_secret/out"
    good = place(phantoms / "scans/p10.nii.gz", home / "good.nii.gz")
    (home / "cut.nii.gz").write_bytes(good.read_bytes()[:5000])
    (home / "junk.nrrd").write_text("NRRD0004\ntype: nonsense\n\n")
    (home / "lost.mhd").write_text(
        "ObjectType = Image\nNDims = 3\nDimSize = 4 4 4\nElementType = MET_SHORT\nElementDataFile = gone.raw\n"
    )
    scan = read_image(good)
    write_series(home / "gappy", scan.voxels, scan.grid)
    sorted((home / "gappy").iterdir())[7].unlink()
    (home / "stray").mkdir()
    (home / "stray/bad.dcm").write_bytes(b"x" * 200)
    save(out / "taken.nii.gz", box_mask())
    place(good, home / "taken.nii.gz")
    outcome = api.predict("cohort_secret", out, trained)
    assert (len(outcome.failures), "Doe_Jane_secret" in str(outcome.failures[0])) == (6, True)
    assert cases(out) == ["bad", "cut", "gappy", "good", "junk", "lost", "taken"]
    for name in ("good", "junk", "absent"):
        save(home.with_name("references_secret") / f"{name}.nii", box_mask())
    api.evaluate(out, home.with_name("references_secret"), out)
    assert "Not scored: good.nii.gz" in (out / "evaluation.html").read_text("utf-8")
    files = [path for path in out.rglob("*") if path.is_file()]
    assert not [path for path in files for word in (b"secret", tmp_path.name.encode()) if word in path.read_bytes()]


@posix_only
@pytest.mark.parametrize("function", ["predict", "mesh"])
def test_a_link_loop_a_pipe_and_an_unreadable_folder_are_each_one_failure(
    phantoms, trained, tmp_path, monkeypatch, function
):
    folder = "scans" if function == "predict" else "references"
    source = place(phantoms / folder / "p10.nii.gz", tmp_path / "in/a.nii.gz").parent
    (source / "loop").symlink_to("loop")
    (source / "circle.nii").symlink_to("circle.nii")
    (source / "up").symlink_to(source)
    for name in ("pipe", "piped.nii.gz", "tube.nhdr"):
        os.mkfifo(source / name)
    (source / "locked").mkdir()
    listing = Path.iterdir

    def unless_locked(folder):
        # Permissions don't hold for root.
        if folder.name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied")
        return listing(folder)

    monkeypatch.setattr(Path, "iterdir", unless_locked)
    outcome = getattr(api, function)(source, tmp_path / "out", *[trained] * (function == "predict"))
    failed = ["circle.nii", "locked", "loop", "pipe", "piped.nii.gz", "tube.nhdr"]
    assert ([*outcome.done], sorted(failure.subject.name for failure in outcome.failures)) == (["a"], failed)
    assert len(cases(tmp_path / "out")) == 7
    monkeypatch.undo()
    for name in {*failed} - {"locked"}:
        (source / name).unlink()
    assert getattr(api, function)(source, tmp_path / "out", *[trained] * (function == "predict")).exit_status == 0
    assert cases(tmp_path / "out") == ["a"]


@posix_only
def test_planning_lists_a_pipe_and_a_link_loop(tmp_path):
    data = plain_dataset(tmp_path / "data")
    os.mkfifo(data / "images/pipe")
    (data / "labels/c0.nii.gz").unlink()
    (data / "labels/c0.nii.gz").symlink_to("c0.nii.gz")
    with pytest.raises(UserError, match=r"(?s)2 problems.*it is a pipe.*back to itself"):
        api.plan_and_preprocess(data, tmp_path / "work")


def test_an_edited_table_is_set_aside(tmp_path):
    mask = save(tmp_path / "a.nii", box_mask())
    api.mesh(mask, tmp_path / "out")
    (tmp_path / "out/results.csv").write_text("with my own column")
    api.mesh(mask, tmp_path / "out")
    assert ((tmp_path / "out/results_old1.csv").read_text(), cases(tmp_path / "out")) == ("with my own column", ["a"])


def test_a_table_of_patients_indexes_volumes_and_is_never_written_over(phantoms, trained, tmp_path, capsys):
    out = tmp_path / "out"
    out.mkdir()
    for weight in (80, 45):
        (out / "cohort.csv").write_text(table := f"case,height,weight\np10,180,{weight}\np11,160,90\n")
        api.predict(phantoms / "scans", out, trained, patients=out / "cohort.csv")
    printed = capsys.readouterr().out
    assert ((out / "cohort.csv").read_text(), "your own file" in printed, "1 already done" in printed) == (
        table,
        True,
        True,
    )
    left = rows(out / "results.csv")[::2]
    assert [float(row["volume_ml"]) / float(row["volume_ml_m2"]) for row in left] == pytest.approx([1.5, 2], rel=1e-4)
    api.predict(phantoms / "scans", out, trained, patients=(out / "cohort.csv").rename(out / "patients.csv"))
    assert "volume_ml_m2" in {row["measure"] for row in rows(out / "cohort.csv")}


def test_two_exports_to_one_file_do_not_both_succeed(trained, tmp_path):
    with locked(tmp_path / ".model.zip.lock"), pytest.raises(UserError, match="another command is writing it"):
        api.export(trained, tmp_path / "model.zip", overwrite=True)
    assert not (tmp_path / "model.zip").exists()
    assert [*api.export(trained, tmp_path / "model.zip").parent.iterdir()] == [tmp_path / "model.zip"]


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_one_damaged_bit_in_the_weights_is_noticed(phantoms, trained_copy, tmp_path, runtime):
    weights = trained_copy / "model/fold_0/roi.safetensors"
    content = bytearray(weights.read_bytes())
    content[-len(content) // 8 * 4] ^= 1
    weights.write_bytes(content)
    for use in (
        lambda: api.predict(phantoms / "scans", tmp_path / "out", trained_copy, runtime=runtime),
        lambda: api.export(trained_copy, tmp_path / "model.zip"),
    ):
        with pytest.raises(UserError, match=r"roi.safetensors: .*checksum does not match"):
            use()


def spoiled(content):
    """Each way of putting an empty or wrong kind of value in one place of a JSON document."""
    for key in range(len(content)) if isinstance(content, list) else content:
        inner = spoiled(content[key]) if isinstance(content[key], list | dict) else ()
        for value in (*inner, [], {}, None, "x", -1):
            changed = content.copy()
            changed[key] = value
            yield changed


def test_no_value_in_a_dataset_json_gives_a_stack_trace(tmp_path):
    data, refused = plain_dataset(tmp_path / "data", 2), []
    manifest = {
        "labels": {"background": 0, "LA": 1},
        "channel_names": {"0": "MRI"},
        "training": [{"image": "c0.nii.gz"}],
    }
    for content in spoiled(manifest):
        (data / "dataset.json").write_text(json.dumps(content))
        try:
            api.plan_and_preprocess(data, tmp_path / "work")
        except UserError:
            refused.append(content)
    assert manifest | {"labels": {"background": [], "LA": 1}} in refused


@pytest.mark.parametrize("name", ["model.json", "quality.json"])
def test_no_value_in_a_models_records_gives_a_stack_trace(trained_copy, name):
    path, refused = trained_copy / "model" / name, 0
    for content in spoiled(json.loads(path.read_text())):
        path.write_text(json.dumps(content))
        try:
            api.load_model(trained_copy)
        except UserError:
            refused += 1
        else:
            assert content.get("stages") != {}
    assert refused > 50


def test_an_ascii_locale_prints_what_it_can(tmp_path):
    plain_dataset(tmp_path)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    result = command("run", "-i", ".", "fold=0", "steps=2", cwd=tmp_path, env=ascii_only)
    assert (result.returncode, "Spacing: 1 ? 1.5 ? 2 mm" in result.stdout) == (0, True)


def test_a_full_disk_while_planning_is_called_that(tmp_path, monkeypatch):
    def fill_up(*_):
        raise OSError("2688 requested and 0 written")

    monkeypatch.setattr(np, "save", fill_up)
    with pytest.raises(UserError, match=r"image_0.npy: No space left on device. Free some space"):
        api.plan_and_preprocess(plain_dataset(tmp_path / "data"), tmp_path / "work")


def test_a_mask_in_memory_is_described_as_its_file_is(tmp_path):
    path = save(tmp_path / "a.nii", box_mask(), GRID)
    assert api.describe_mask(path).measures == api.mesh(path, tmp_path / "out").done["a"].measures
    assert np.array_equal(api.describe_mask(path).stored_mask(), load(path))
