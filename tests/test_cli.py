import shutil
import subprocess
import sys

import pytest
from helpers import command, plain_dataset, rows

from autoatria import UserError, api


def test_the_three_commands_need_no_option(tmp_path):
    shutil.copytree(plain_dataset(tmp_path) / "images", tmp_path / "in")
    assert "The plan is in autoatria_work/plan.yaml" in command("plan_and_preprocess", cwd=tmp_path).stdout
    assert "5 steps in" in command("train", "cascade", "fold=0", "steps=5", cwd=tmp_path).stdout
    assert command("predict", "-i", "in/", "-o", "out/", cwd=tmp_path).returncode == 0
    assert len(rows(tmp_path / "out/results.csv")) == 5
    (tmp_path / "in/empty.nii").touch()
    assert command("predict", "-i", "in/", "-o", "out/", cwd=tmp_path).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["plan_and_preprocess"], "no labelled scans were found"),
        (["train", "cascade"], "holds no finished plan"),
        (["train", "fold=0"], "Write 'train cascade'"),
        (["predict", "-i", ".", "-o", "out", "-m", "."], "no trained model"),
        (["download", "brain"], "Use heart"),
        (["review", "."], "it holds no results"),
        (["mesh", "-i", "absent", "-o", "out"], "absent: no such file"),
        (["evaluate", "-i", ".", "-r", ".", "-o", "out", "lables=1"], "Did you mean 'labels'"),
        (["run", "-i", ".", "budgit=1m"], "Did you mean 'budget'"),
    ],
)
def test_what_cannot_be_done_ends_with_status_2_and_a_remedy(tmp_path, arguments, words):
    result = command(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert words in result.stderr
    assert not [*tmp_path.iterdir()]


def loaded_modules(code):
    script = f"{code}; import sys; print(*sys.modules)"
    return {*subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()}


def test_the_command_line_loads_no_heavy_library():
    assert not loaded_modules("import autoatria.cli") & {"numpy", "torch", "pydantic"}


def test_a_moved_work_folder_trains_without_its_dataset_or_any_file_library(tmp_path):
    api.plan_and_preprocess(plain_dataset(tmp_path / "data"), tmp_path / "work")
    shutil.rmtree(tmp_path / "data")
    moved = (tmp_path / "work").rename(tmp_path / "moved")
    loaded = loaded_modules(f"from autoatria import api; api.train('cascade', {str(moved)!r}, fold=0, steps=1)")
    assert not loaded & {"SimpleITK", "vtkmodules", "nibabel", "pydicom"}
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in (moved / "model").rglob("*.*"))


def test_the_demo_runs_the_whole_job_and_says_that_it_is_synthetic(tmp_path, capsys):
    result = api.demo(tmp_path, steps=100, locator_share=0.6, coarsen=2)
    assert "synthetic" in capsys.readouterr().out
    assert len(result.scores) == 6
    assert len([*(tmp_path / "predictions").glob("*.nii.gz")]) == 3
    assert [row["structure"] for row in rows(tmp_path / "bundled/results.csv")] == ["LA", "RA"] * 3


@pytest.mark.parametrize(
    ("function", "paths", "theirs"),
    [
        (api.plan_and_preprocess, [".", "out"], "splits.json"),
        (api.evaluate, ["labels", "labels", "out"], "summary.csv"),
        (api.evaluate, ["labels", "labels", "out"], "report.html"),
        (api.view, ["labels/c0.nii.gz", "out/figure.png"], "figure.png"),
    ],
)
def test_a_command_replaces_its_own_files_and_no_others(tmp_path, function, paths, theirs):
    arguments = [plain_dataset(tmp_path, count=2) / path for path in paths]
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / theirs).write_text("mine")
    with pytest.raises(UserError, match=f"{theirs}: it exists"):
        function(*arguments)
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {theirs: "mine"}
    function(*arguments, overwrite=True)
    function(*arguments)
    assert (tmp_path / "out" / theirs).read_bytes() != b"mine"


def test_edited_folds_are_set_aside_when_planning_again(tmp_path):
    api.plan_and_preprocess(plain_dataset(tmp_path), tmp_path / "work")
    api.plan_and_preprocess(tmp_path, tmp_path / "work")
    edited = (tmp_path / "work/splits.json").read_text().replace("c0", "c1")
    (tmp_path / "work/splits.json").write_text(edited)
    api.plan_and_preprocess(tmp_path, tmp_path / "work")
    assert [path.read_text() for path in (tmp_path / "work").glob("splits_old*")] == [edited]
