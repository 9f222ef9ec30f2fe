import shutil
import signal
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

from autoatria import api
from autoatria.datasets.phantom import write_phantom
from autoatria.planning.work import WorkFolder
from autoatria.workers import Workers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def in_this_process(request, monkeypatch):
    """Starting workers takes longer than most tests' work. Those marked `workers`, and whole commands, have them."""
    if not request.node.get_closest_marker("workers"):
        run = Workers.map
        monkeypatch.setattr(Workers, "__enter__", lambda self: self)
        monkeypatch.setattr(Workers, "map", lambda self, task, items, *_: run(self, task, items, 0))


def unpacked(tmp_path_factory, name):
    if not (SHARED / f"{name}.tar.xz").exists():
        pytest.skip("the shared test files are not here")
    folder = tmp_path_factory.mktemp(name)
    with tarfile.open(SHARED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


@pytest.fixture(scope="session")
def reports(tmp_path_factory):
    """Small inputs rebuilt from users' reports, where a copy lies beside the checkout."""
    return unpacked(tmp_path_factory, "reports")


@pytest.fixture(scope="session")
def formats(tmp_path_factory):
    """Public test files of other projects, where a copy lies beside the checkout."""
    return unpacked(tmp_path_factory, "formats")


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Ten coarse phantoms in `dataset`, and two more in `scans` and `references`."""
    root = tmp_path_factory.mktemp("phantoms")
    for seed in range(12):
        folders = ("dataset/images", "dataset/labels") if seed < 10 else ("scans", "references")
        write_phantom(seed, *(root / folder / f"p{seed}.nii.gz" for folder in folders), spacing=(3.4, 3.4, 3.8))
    return root


@pytest.fixture(scope="session")
def trained(phantoms):
    """A work folder in which fold 0 has learned the phantoms. Tests must not change it."""
    work = phantoms / "work"
    api.plan_and_preprocess(phantoms / "dataset", work, labels="LA:1,RA:2")
    api.train("cascade", work, fold=0, steps=400, locator_share=0.4)
    return work


@pytest.fixture
def trained_copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "work")


@pytest.fixture
def prepare(tmp_path):
    def plan(root=tmp_path / "data", **settings):
        api.plan_and_preprocess(root, tmp_path / "work", **settings)
        return WorkFolder(tmp_path / "work").load()

    return plan


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"
