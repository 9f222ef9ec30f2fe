"""Smoke runs: the scripts work from end to end. Their figures mean nothing here."""

import json

import common
import gpu
import numpy as np
import pytest
import thesis
import xia2018
from helpers import SHAPE, box_mask, noisy_image, save

from autoatria.geometry.grid import Grid


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "RESULTS", tmp_path / "results")
    return lambda name: json.loads((tmp_path / f"results/{name}.json").read_text())


@pytest.fixture
def downloads(tmp_path):
    grid, both = Grid.of(SHAPE, (1, 1, 1), np.eye(3)), box_mask(420)
    both[11:14, 3:9, 3:8] = 550
    for n in range(4):
        save(tmp_path / f"la/Training Set/{n}/lgemri.nrrd", noisy_image(n), grid)
        save(tmp_path / f"la/Training Set/{n}/laendo.nrrd", box_mask(255), grid)
        save(tmp_path / f"whs/mr_train_{n}_image.nii.gz", noisy_image(n + 10))
        save(tmp_path / f"whs/mr_train_{n}_label.nii.gz", both)
    save(tmp_path / "lasc/b001/image.mhd", noisy_image(20))
    save(tmp_path / "lasc/b001/gt_std.mhd", box_mask(36))
    return [str(tmp_path / "scratch"), "--scale", "smoke", "--la2018", str(tmp_path / "la")]


def test_the_ablation_prints_our_figures_beside_the_papers(downloads, saved, capsys):
    xia2018.main(downloads)
    assert len(saved("xia2018_smoke")["rows"]) == 4
    assert "(0.875)" in capsys.readouterr().out


def test_the_three_experiments_share_their_models(downloads, saved, tmp_path, capsys):
    sets = ["--second", str(tmp_path / "whs"), "--third", str(tmp_path / "lasc")]
    for number, expected in thesis.PAPER.items():
        capsys.readouterr()
        thesis.main([downloads[0], str(number), *downloads[1:], *sets])
        assert saved(f"thesis_{number}_smoke")["models"].keys() == expected.keys()
    assert " steps in " not in capsys.readouterr().out


def test_the_gpu_script_runs_on_a_cpu(trained, saved, tmp_path):
    gpu.main(["pack", str(trained), str(tmp_path / "cache.npz")])
    cases = gpu.unpack(tmp_path / "cache.npz", tmp_path / "work")[1].fingerprint.cases
    assert all(case.box_around([1, 2]).slices == case.box.slices for case in cases)
    gpu.main(["run", str(tmp_path / "cache.npz"), "--device", "cpu", "--quick"])
    result = saved("gpu_trial")
    assert result["against_cpu"]["agrees"]
    assert all(result[name]["ms"] > 0 for name in ("step", "five_fold_prediction", "baseline_step"))


def test_the_baseline_has_nnunets_size():
    network = gpu.PlainUNet(1, 2, gpu.BASELINE_WIDTHS)
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(30.8e6, rel=0.005)
