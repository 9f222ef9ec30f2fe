"""Each error whose advice names a setting is provoked, and the advice is followed word for word."""

import json
import re
import shutil
import time

import numpy as np
import pytest
import torch
from helpers import SHAPE, box_mask, noisy_image, plain_dataset, save
from test_dicom import write_series
from test_labels import BOTH
from test_reading import bare_file

from autoatria import api
from autoatria.errors import UserError
from autoatria.geometry.grid import Grid
from autoatria.io.reader import read_image
from autoatria.planning.work import WorkFolder
from autoatria.segmentation import locate
from autoatria.storage import locked
from autoatria.training.learner import Learner
from autoatria.workers import Workers


def refused(call, words, **settings):
    """Give the settings that the remedy states, whether the call raises or lists a failed case."""
    try:
        (error,) = call(**settings).failures
    except UserError as raised:
        error = raised
    assert re.search(words, str(error)), error
    return [{key: value.rstrip(".,")} for key, value in re.findall(r"\b([a-z_.]+)=(\S*)", error.remedy)]


def works(call, **settings):
    outcome = call(**settings)
    assert not getattr(outcome, "failures", None)
    return outcome


def follow(call, words, **settings):
    """Take each setting that the remedy offers in turn."""
    offered = refused(call, words, **settings)
    assert offered
    return [works(call, **settings | own) for own in offered]


@pytest.fixture(scope="module")
def small_work(tmp_path_factory):
    root = tmp_path_factory.mktemp("small")
    api.run(plain_dataset(root / "data", 3), root / "work", fold=0, steps=2, width=2, labels="LA:1")
    return root / "work"


@pytest.fixture
def work(small_work, tmp_path):
    return shutil.copytree(small_work, tmp_path / "work")


@pytest.fixture
def commands(tmp_path, work):
    """The commands on the folders `in`, `out` and `work`."""
    source, out = tmp_path / "in", tmp_path / "out"

    class Commands:
        plan = staticmethod(lambda **own: api.plan_and_preprocess(source, tmp_path / "new", **own))
        train = staticmethod(lambda **own: api.train("cascade", work, **{"steps": 2, "width": 2} | own))
        predict = staticmethod(lambda **own: api.predict(source, out, work, **own))
        mesh = staticmethod(lambda **own: api.mesh(source, out, **own))
        evaluate = staticmethod(lambda **own: api.evaluate(source, tmp_path / "truth", out, **own))

    return Commands


@pytest.mark.parametrize("command", ["predict", "mesh", "evaluate"])
def test_volume(commands, tmp_path, command):
    for folder in ("in", "truth"):
        steps = [noisy_image(n) if command == "predict" else box_mask() for n in range(2)]
        save(tmp_path / folder / "a.nii", np.stack(steps, -1))
    assert len(follow(getattr(commands, command), "2 volumes")) == 2


def test_spacing(commands, tmp_path, monkeypatch, trained):
    (tmp_path / "in").mkdir()
    bare_file(tmp_path / "in/a.nrrd")
    follow(commands.predict, "has no spacing")
    save(tmp_path / "in/a.nrrd", noisy_image(), Grid.of(SHAPE, (1000, 1500, 2000), np.eye(3)))
    assert refused(commands.predict, "past the limit") == [{"spacing": ""}]
    works(commands.predict, spacing="1,1.5,2")

    def search(**own):
        return api.predict(tmp_path / "in", tmp_path / "searched", trained, **own)

    monkeypatch.setattr(locate, "MAX_SEARCHED_VOXELS", 5000)
    assert refused(search, "searching its", spacing="20,20,20") == [{"spacing": ""}]
    works(search, spacing="1,1.5,2")


def test_labels(commands, tmp_path):
    save(plain_dataset(tmp_path / "in", 2) / "labels/c1.nii.gz", box_mask(255))
    assert [len(plan.names) for plan in follow(commands.plan, "just one of the values")] == [1, 2]
    for mask in ("c0", "c1"):
        save(tmp_path / f"in/labels/{mask}.nii.gz", np.array([0, 420, 550], np.uint16)[BOTH])
    for named, words in (({"LA": 420}, "does not name"), ({"LA": 420, "atria": [420, 550]}, "several structures")):
        (tmp_path / "in/dataset.json").write_text(json.dumps({"labels": named}))
        with pytest.raises(UserError, match=rf"(?s){words}.*labels=LA:420\+421,RA:550"):
            commands.plan()
        assert commands.plan(labels="LA:420+421,RA:550").names == {420: "LA", 550: "RA"}
    assert refused(commands.plan, "no mask holds", labels="LA:1") == [{"labels": ""}]


def test_evaluation(commands, tmp_path):
    mask = box_mask(3)
    mask[0] = 4
    for name, voxels in (("in/a.nii", BOTH), ("truth/a.nii", mask)):
        save(tmp_path / name, voxels)
    first, second = refused(commands.evaluate, "no structure is on both sides")
    assert [score.dice for score in works(commands.evaluate, **first, **second).scores] == [1]
    save(tmp_path / "truth/b.nii", mask)
    results = follow(commands.evaluate, "has no prediction", **first, **second)
    assert [[score.dice for score in own.scores] for own in results] == [[1, 0], [1]]


@pytest.mark.parametrize(
    ("command", "mine"),
    [
        ("plan", "new/plan.yaml"),
        ("mesh", "out/results.csv"),
        ("evaluate", "out/report.html"),
    ],
)
def test_overwrite_a_file_of_the_users(commands, tmp_path, command, mine):
    shutil.copytree(plain_dataset(tmp_path / "in", 1), tmp_path / "truth")
    (tmp_path / mine).parent.mkdir(parents=True)
    (tmp_path / mine).write_text("mine")
    follow(getattr(commands, command), "is not a result of this command")


def test_overwrite_results(commands, tmp_path, work):
    save(tmp_path / "in/a.nii", noisy_image())
    works(commands.predict)
    save(tmp_path / "in/a.nii", box_mask())
    follow(commands.mesh, "were made by 'predict'")
    (tmp_path / "in/a.nii").unlink()
    save(tmp_path / "in/elsewhere/a.nii", BOTH)
    follow(commands.mesh, "another scan with the same name")
    api.export(work, tmp_path / "model.zip")
    follow(lambda **own: api.export(work, tmp_path / "model.zip", **own), "it exists")
    follow(
        lambda **own: api.plan_and_preprocess(plain_dataset(tmp_path / "other", 2), work, **own), "was trained before"
    )


def test_a_model_that_is_damaged_or_unfinished(commands, tmp_path, work):
    save(tmp_path / "in/a.nii", noisy_image())
    assert refused(commands.predict, "not finished", fold=1) == [{"fold": ""}]
    assert len(refused(commands.predict, "only on a CPU", runtime="onnx", precision="float16")) == 2
    works(commands.predict, runtime="onnx")
    (work / "model/roi.onnx").write_bytes(b"damaged")
    follow(commands.predict, "graph", precision="float32")
    (work / "model/fold_0/roi.safetensors").write_bytes(b"damaged")
    works(commands.train, fold=0, **refused(commands.predict, "weights")[0])
    works(commands.predict, precision="float32")


def test_an_export_for_other_programs(work, tmp_path):
    api.export(work, tmp_path / "a.onnx.zip", format="onnx")
    assert refused(lambda: api.load_model(tmp_path / "a.onnx.zip"), "for other programs") == [{"format": "onnx"}]
    assert api.load_model(api.export(work, tmp_path / "a.zip")).labels == {"LA": 1}


def test_training(commands, work, monkeypatch):
    assert refused(commands.train, "other settings", fold=0, steps=3) == [{"fold": ""}, {"overwrite": "true"}]
    works(commands.train, fold=0, steps=3, overwrite="true")
    with locked(WorkFolder(work).lock("fold_1")):
        assert refused(commands.train, "working on fold 1", fold=1) == [{"fold": ""}]
        works(commands.train, fold=2)
    step = Learner.step

    def within_limits(self, images, targets, rate):
        if len(images) > 1:
            raise torch.OutOfMemoryError
        return step(self, images, targets, rate) * (np.nan if self.recipe.optimiser.learning_rate > 1 else 1)

    monkeypatch.setattr(Learner, "step", within_limits)
    (advice,) = refused(commands.train, "memory ran out.*smaller batch_size", fold=1)
    refused(commands.train, "NaN", batch_size=1, **advice, **{"optimiser.learning_rate": 9})
    works(commands.train, batch_size=1, **advice, **{"optimiser.learning_rate": 0.001})


def test_training_on_one_patient(tmp_path):
    api.plan_and_preprocess(plain_dataset(tmp_path / "data", 1), tmp_path / "work")

    def train(**own):
        return api.train("cascade", tmp_path / "work", steps=1, width=2, **own)

    follow(train, "one patient is too few", **{"monitor.inner_split": 0.5})
    follow(train, "this plan has 0 folds", fold=0)
    with pytest.raises(UserError, match="set loss_every=1"):
        train(loss_every=2, **{"loss.contour": 1})
    train(loss_every=1, overwrite=True, **{"loss.contour": 1})


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a machine with no GPU")
@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
def test_device(commands, tmp_path, device):
    save(tmp_path / "in/a.nii", noisy_image())
    for command in (commands.train, commands.predict):
        works(command, **refused(command, "PyTorch", device=device)[0])


def test_modality(tmp_path):
    plain_dataset(tmp_path / "data", 2)
    (tmp_path / "data/dataset.json").write_text('{"labels": {"LA": 1}, "channel_names": {"0": "CT"}}')
    save(tmp_path / "masks/m.nii", box_mask())
    (tmp_path / "list.yaml").write_text("datasets: [data, {path: masks, masks_only: true, labels: 'LA:1'}]")
    follow(lambda **own: api.plan_and_preprocess(tmp_path / "list.yaml", tmp_path / "work", **own), "modality")


def test_dicom_seg(tmp_path, phantoms, trained):
    scan = read_image(phantoms / "scans/p10.nii.gz")
    write_series(tmp_path / "in", scan.voxels, scan.grid, Modality=None, SOPClassUID="1.2.3")

    def predict(**own):
        return api.predict(tmp_path / "in", tmp_path / "out", trained, **own)

    assert refused(predict, "can't refer to it", dicom_seg=True) == [{"dicom_seg": ""}]
    works(predict)


def test_one_mask_among_many_and_one_patient_among_many(commands, tmp_path):
    plain_dataset(tmp_path / "in", 2)
    assert refused(lambda: api.view(tmp_path / "in", tmp_path / "a.png"), "2 masks") == [{"case": "NAME"}]
    api.view(tmp_path / "in", tmp_path / "a.png", case="c1")
    (example,) = refused(commands.mesh, "a first name", patient="Jo")
    assert refused(commands.mesh, "one patient for 2 cases", **example) == [{"patients": ""}]
    (tmp_path / "patients.csv").write_text("case,first name,last name,id\nc0,Jo,Doe,1\nc1,Al,Roe,2\n")
    works(commands.mesh, patients=tmp_path / "patients.csv")


def test_a_fibrosis_map_needs_the_scan(tmp_path):
    mask, scan = save(tmp_path / "mask.nii", box_mask()), save(tmp_path / "scan.nii", noisy_image())
    assert refused(lambda: api.describe_mask(mask, fibrosis="force"), "needs the scan") == [{"scan": ""}]
    assert api.describe_mask(mask, scan=scan, fibrosis="force").scan.channels


@pytest.mark.workers
def test_timeout():
    with Workers() as workers:
        ((_, lost),) = workers.map(time.sleep, [2], 1, timeout_s=1.9)
        allowed_s = float(re.search(r"timeout=(.*)s", lost.remedy)[1])
        assert [*workers.map(time.sleep, [2], 1, allowed_s)] == [(0, None)]
