"""Every snippet in the docs, run among files that have the names it uses. Training is cut to a few steps."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import command, rows

from autoatria import api, cli
from autoatria.commands import download, review, train, view
from autoatria.datasets import joining
from autoatria.outputs import batch
from autoatria.outputs.decisions import Decision
from autoatria.outputs.entry import load_entries
from autoatria.training import recipe

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "autoatria/bundled/README.md"]
EXTENDING = ROOT / "docs/extending.md"


def blocks(language, pages=tuple(page for page in PAGES if page != EXTENDING)):
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)]


def commands(*pages):
    """Ours, without whatever launches them. `make` and `pip` lines are how the tests themselves get here."""
    lines = [shlex.split(line, comments=True) for block in blocks("bash", *pages) for line in block.splitlines()]
    return list(dict.fromkeys(tuple(words[words.index("autoatria") + 1 :]) for words in lines if "autoatria" in words))


@pytest.fixture(scope="module")
def files(phantoms, trained, tmp_path_factory):
    folder, scan = tmp_path_factory.mktemp("docs"), phantoms / "scans/p10.nii.gz"
    api.export(trained, folder / "model.zip")
    (folder / "scans").mkdir()
    api.predict(shutil.copy(scan, folder / "scans/case.nii.gz"), folder / "out", trained)
    (folder / "references").mkdir()
    shutil.copy(phantoms / "references/p10.nii.gz", folder / "references/case.nii.gz")
    return {
        **dict.fromkeys(("DATASET", "Task02_Heart", "nnUNet_raw/Dataset002_Heart"), phantoms / "dataset"),
        **dict.fromkeys(("in", "IN", "scans"), folder / "scans"),
        **dict.fromkeys(("MODEL", "other_work"), trained),
        "scan.nii.gz": scan,
        "model.zip": folder / "model.zip",
        "PREDICTIONS": folder / "out",
        "REFERENCES": folder / "references",
    }


@pytest.fixture
def here(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, target in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(target)
    load = recipe.load_recipe
    monkeypatch.setattr(recipe, "load_recipe", lambda *given: load(*given).replace(budget=None, steps=2, fold=[0]))
    # These reach outside the machine, or need a display. Each has tests of its own.
    monkeypatch.setattr(download, "download_set", lambda name, output: download.PUBLIC_SETS[name])
    monkeypatch.setattr(view, "_open_window", lambda title, result: result.meshes["LA"])
    monkeypatch.setattr(review, "_serve", lambda server: server.close())
    monkeypatch.setenv("DISPLAY", ":none")
    for module in (batch, train):
        monkeypatch.setattr(module, "run_array", lambda slurm, logs, name, pieces: [piece() for piece in pieces])
    return tmp_path


@pytest.mark.parametrize("words", commands(), ids=" ".join)
def test_each_command_works(words, here, files, trained, monkeypatch):
    if words[0] == "train":
        api.plan_and_preprocess("DATASET", words[words.index("-w") + 1] if "-w" in words else api.DEFAULT_WORK)
    elif words[0] in ("view", "review") or words[:3] == ("plan_and_preprocess", "-i", "OUT"):
        out = Path(shutil.copytree(files["PREDICTIONS"], "OUT"))
        Decision(case="case", fingerprint=load_entries(out)["case"].fingerprint, review="accepted").store(out)
    elif words[0] == "export":
        Path("model.zip").unlink()
        api.DEFAULT_WORK.symlink_to(trained)
    plain = tuple(word for word in words if not word.startswith(("fold=", "budget=")))
    if any(word.startswith("planner=") for word in words) or (plain != words and plain in commands()):
        # A published network takes gigabytes for one step. With its fold and length fixed, the other is a repeat.
        monkeypatch.setattr(train, "_train_here", lambda *_: None)
    assert not cli.app(list(words), standalone_mode=False)


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.splitlines()[-1][:40])
def test_each_python_snippet_runs(code, here, trained):
    api.DEFAULT_WORK.symlink_to(trained)
    api.predict("scan.nii.gz", "out")
    # In a new interpreter, where nothing has been imported or set up for it. Only its training is cut short.
    shortened = code.replace("fold=0", "fold=0, steps=2")
    result = subprocess.run([sys.executable, "-c", shortened], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "" or "quiet" not in code


@pytest.mark.parametrize("text", blocks("yaml"))
def test_each_yaml_snippet_is_a_trainer_or_a_list_of_datasets(text, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    if "datasets:" in text:
        assert len(joining.listed_in(tmp_path / "mine.yaml")) == text.count("- path")
        return
    assert recipe.load_recipe(tmp_path / "mine.yaml", {}) != recipe.load_recipe(None, {})


def test_a_network_a_loss_and_a_layout_are_each_one_file_and_one_line(phantoms, tmp_path):
    for folder in ("autoatria", "planners", "trainers"):
        target = tmp_path / "autoatria" / folder.removeprefix("autoatria")
        shutil.copytree(ROOT / folder, target, ignore=shutil.ignore_patterns("bundled"))
    for code in blocks("python", [EXTENDING]):
        (tmp_path / code.splitlines()[0].removeprefix("# ")).write_text(code)
    for patch in blocks("diff", [EXTENDING]):
        name, *lines = patch.splitlines()
        old, new = ("\n".join(line[1:] for line in lines if line[0] in marks) for marks in (" -", " +"))
        path = tmp_path / name.removeprefix("--- ")
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    for number in range(2):
        (visit := tmp_path / f"VISITS/visit_{number}").mkdir(parents=True)
        for folder, name in (("images", "mra"), ("labels", "atrium")):
            shutil.copy(phantoms / f"dataset/{folder}/p{number}.nii.gz", visit / f"{name}.nii.gz")
    (words,) = commands([EXTENDING])
    printed = command(*words, "steps=2", "fold=0", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}).stdout
    assert "2 cases in the our lab's layout" in printed
    assert "flat network" in printed
    assert len(rows(tmp_path / "autoatria_work/model/metrics.csv")) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
