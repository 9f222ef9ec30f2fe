import shutil
from itertools import count

import numpy as np
import pytest
import torch
from helpers import dice, load, noisy_image, plain_dataset, rows, save
from safetensors.torch import load_file

from autoatria import api
from autoatria.datasets.phantom import make_phantom
from autoatria.errors import UserError
from autoatria.geometry.box import Box
from autoatria.models.folder import ModelFolder
from autoatria.planning.work import WorkFolder
from autoatria.result import Result
from autoatria.segmentation.merge import Merger
from autoatria.training import loop
from autoatria.training.learner import Learner


def tensors(work, stage="roi"):
    return load_file(work / f"model/fold_0/{stage}.safetensors")


@pytest.fixture(scope="module")
def whole_heart(tmp_path_factory):
    """New phantoms at another spacing, in the MM-WHS layout."""
    root = tmp_path_factory.mktemp("mmwhs")
    for seed in range(20, 25):
        image, mask, grid = make_phantom(seed, (2.8, 2.8, 3.0))
        save(root / f"mr_train/mr_train_10{seed}_image.nii.gz", image, grid)
        save(root / f"mr_train/mr_train_10{seed}_label.nii.gz", np.array([0, 420, 550], np.int16)[mask], grid)
    return root


@pytest.fixture(scope="module")
def one_atrium_each(whole_heart, trained):
    for name in ("LA", "RA"):
        api.plan_and_preprocess(whole_heart, whole_heart / name, labels=name)
        api.train("cascade", whole_heart / name, fold=0, steps=120, locator_share=0.5, from_=trained)
    return whole_heart / "LA", whole_heart / "RA"


def test_fine_tuning_inherits_the_network_and_soon_learns_another_structure(one_atrium_each, trained):
    ours, theirs = (ModelFolder.find(work).load_manifest().stages["roi"] for work in (one_atrium_each[1], trained))
    assert (ours.network, ours.grid.strides, ours.grid.spacing) == (
        theirs.network,
        theirs.grid.strides,
        (3.4, 3.4, 3.8),
    )
    assert float(rows(one_atrium_each[1] / "model/metrics.csv")[0]["dice"]) > 0.85


def test_two_models_merge_into_one_mask_with_a_mesh_each(one_atrium_each, phantoms, tmp_path):
    api.predict(phantoms / "scans/p10.nii.gz", tmp_path, one_atrium_each)
    assert dice(load(tmp_path / "p10.nii.gz"), np.array([0, 420, 550])[load(phantoms / "references/p10.nii.gz")]) > 0.85
    assert sorted(path.name for path in tmp_path.glob("meshes/*.vtp")) == ["p10_LA.vtp", "p10_RA.vtp"]
    with pytest.raises(UserError, match="two of the models segment LA"):
        api.predict(phantoms / "scans", tmp_path, [one_atrium_each[0]] * 2)


@pytest.mark.parametrize(("mark", "expected"), [(False, [420, 420, 550, 550]), (True, [1, 3, 3, 2])])
def test_overlap_goes_to_the_likelier_structure_or_is_marked(one_atrium_each, mark, expected):
    def claim(start, label, confidence):
        box = Box.whole((3, 1, 1)).shifted((start, 0, 0))
        return Result(None, {}, np.full(box.shape, label), box, np.reshape(confidence, box.shape))

    merger = Merger.of([WorkFolder(work).load().plan.replace(mark_overlap=mark) for work in one_atrium_each])
    merged = merger.merge([claim(5, 420, [0.9, 0.9, 0.6]), claim(6, 550, [0.7, 0.7, 0.7])])
    assert (merged.labels.ravel().tolist(), merged.box.low[0]) == (expected, 5)


def test_shallow_tuning_changes_only_the_last_layers_and_says_what_it_loaded(whole_heart, trained, tmp_path, capsys):
    api.plan_and_preprocess(whole_heart, tmp_path, labels="atria:LA+RA")
    api.train("cascade", tmp_path, fold=0, steps=4, tuning="shallow", **{"from": trained})
    before, after = tensors(trained), tensors(tmp_path)
    changed = {".".join(name.split(".")[:2]) for name in after if not torch.equal(before[name], after[name])}
    assert changed == {"decoder.0", "narrow.0", "head.weight", "head.bias"}
    printed = capsys.readouterr().out
    assert f"loaded {len(after) - 2} of {len(after)} tensors" in printed
    assert "new, as the structures differ: head.weight, head.bias" in printed
    assert "trained on" not in printed


def test_each_structure_whose_name_matches_keeps_its_head(whole_heart, trained, tmp_path, capsys):
    api.plan_and_preprocess(whole_heart, tmp_path, labels="right_atrium:550,other:420")
    still = {"learning_rate": 1e-12, "muon_rate": 0}
    api.train("roi", tmp_path, fold=0, steps=1, from_=trained, optimiser=still)
    before, after = (tensors(work)["head.weight"].unflatten(0, (3, -1)) for work in (trained, tmp_path))
    assert [torch.allclose(after[own], before[theirs]) for own, theirs in ((0, 0), (1, 2), (2, 1))] == [
        True,
        True,
        False,
    ]
    assert "new, as the structures differ: the head of other" in capsys.readouterr().out


def test_other_channels_get_a_new_first_layer_and_that_is_said(trained, tmp_path, capsys):
    data = plain_dataset(tmp_path / "data")
    for n, path in enumerate(sorted((data / "images").iterdir())):
        path.rename(path.with_name(f"c{n}_0000.nii.gz"))
        save(path.with_name(f"c{n}_0001.nii.gz"), noisy_image(n + 9))
    api.run(data, tmp_path / "work", fold=0, steps=1, from_=trained)
    assert "new, as the channels differ: encoder.0.0.0.weight" in capsys.readouterr().out


def test_a_scan_that_the_source_trained_on_is_named_even_renamed_and_through_a_chain(
    phantoms, trained, one_atrium_each, tmp_path, capsys
):
    split = WorkFolder(trained).load().splits.folds[0]
    for new, old in (("seen", split.train[0]), ("unseen", split.val[0])):
        for folder in ("images", "labels"):
            (tmp_path / folder).mkdir(exist_ok=True)
            shutil.copy(phantoms / f"dataset/{folder}/{old}.nii.gz", tmp_path / f"{folder}/{new}.nii.gz")
    api.run(tmp_path, tmp_path / "work", steps=2, from_=one_atrium_each[0])
    printed = capsys.readouterr().out
    assert "trained on seen, which" in printed
    assert "trained on unseen" not in printed
    marks = {row["case"]: row["trained_on"] for row in rows(tmp_path / "work/model/metrics.csv")}
    assert (marks, rows(tmp_path / "work/model/summary.csv")[0]["trained_on"]) == (
        {"seen": "True", "unseen": "False"},
        "1",
    )
    page = (tmp_path / "work/report.html").read_text("utf-8")
    assert ("has trained on seen: those scores are too high" in page, "never trained" in page) == (True, False)


def test_fine_tuning_on_close_crops_keeps_the_sources_locator_for_whole_scans(trained, tmp_path):
    for seed in range(30, 33):
        image, mask, grid = make_phantom(seed, (3.4, 3.4, 3.8))
        crop = Box.bounding(mask).grown(2, 2).slices
        for folder, voxels in (("images", image), ("labels", mask)):
            save(tmp_path / f"crops/{folder}/p{seed}.nii", voxels[crop], grid.cropped(crop))
    image, truth, grid = make_phantom(40, (3.4, 3.4, 3.8))
    source = trained
    for work, labels in ((tmp_path / "tuned", "LA:1,RA:2"), (tmp_path / "for_fewer_structures", "RA:2")):
        api.run(tmp_path / "crops", work, labels=labels, fold=0, steps=10, from_=source)
        source = api.export(work, work.with_suffix(".zip"))
        assert tensors(work, "wide_locator")["head.weight"].equal(tensors(trained, "locator")["head.weight"])
        result = api.load_model(source).predict(save(tmp_path / "whole.nii", image, grid))
        assert dice(result.stored_mask() == 2, truth == 2) > 0.85
        assert "wide_view" not in [flag.code for flag in result.remarks]


def test_a_trial_fold_is_passed_over_for_a_far_better_trained_one_and_that_is_said(
    phantoms, trained_copy, tmp_path, capsys
):
    (trained_copy / "model/fold_0").rename(trained_copy / "model/fold_all")
    api.train("cascade", trained_copy, fold="all", steps=400, locator_share=0.4)
    api.train("cascade", trained_copy, fold=0, steps=2)
    capsys.readouterr()
    (summary,) = api.predict(phantoms / "scans/p10.nii.gz", tmp_path / "out", trained_copy).done.values()
    assert (summary.model.startswith("work (fold all,"), summary.flags) == (True, [])
    assert ModelFolder.find(api.export(trained_copy, tmp_path / "model.zip")).finished_folds() == ["all"]
    assert capsys.readouterr().out.count("Passing over fold 0") == 2
    api.run(phantoms / "dataset", tmp_path / "tuned", fold=0, steps=2, from_=trained_copy)
    assert "tensors from fold all" in capsys.readouterr().out
    assert ModelFolder.find(trained_copy).ensemble([0]) == [0]


@pytest.mark.parametrize("tuning", ["deep", "shallow"])
def test_a_run_begun_from_an_earlier_bundled_model_resumes(whole_heart, trained, tmp_path, monkeypatch, tuning):
    def stop_at_the_third(learner, *batch):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return step(learner, *batch)

    settings, step, calls = {"fold": 0, "steps": 5, "tuning": tuning}, Learner.step, count()
    for work in ("whole", "cut"):
        api.plan_and_preprocess(whole_heart, tmp_path / work, labels="LA")
    api.train("roi", tmp_path / "whole", from_=trained, **settings)
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(Learner, "step", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        api.train("roi", tmp_path / "cut", from_=trained, **settings)
    api.train("roi", tmp_path / "cut", from_="bundled", **settings)
    whole, cut = (tensors(tmp_path / work) for work in ("whole", "cut"))
    assert all(torch.equal(whole[name], cut[name]) for name in whole)
