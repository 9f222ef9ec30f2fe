"""torch and ONNX Runtime give the same masks, and the model and the device choose between them."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from helpers import dice, load

import autoatria
from autoatria import UserError
from autoatria.models.folder import BUNDLED, ModelFolder
from autoatria.runtime import choice, graphs
from autoatria.runtime.choice import RuntimeSettings, choose_runtime
from autoatria.runtime.with_onnx import OnnxRuntime, onnxruntime
from autoatria.runtime.with_torch import TorchRuntime, load_module


@pytest.mark.parametrize("architecture", ["lean", "vnet", "residual_unet"])
def test_both_runtimes_give_the_same_mask(phantoms, tmp_path, architecture):
    settings = {"architecture": architecture, "width": 4, "coarsen": 2, "precision": "float32"}
    autoatria.run(phantoms / "dataset", tmp_path, fold=0, steps=60, locator_share=0.5, **settings)
    results = [
        autoatria.load_model(tmp_path, runtime=runtime, precision="float32").predict(phantoms / "scans/p10.nii.gz")
        for runtime in ("onnx", "torch")
    ]
    assert results[0].volume_ml() > 5
    assert dice(*(result.stored_mask() for result in results)) > 0.995


@pytest.mark.parametrize(("name", "takes_8_bits"), [("locator", False), ("roi", False), ("roi", True)])
def test_the_bundled_graphs_are_those_of_its_networks(name, takes_8_bits):
    if takes_8_bits and not choice.has_8_bit_instructions():
        pytest.skip("this CPU has no 8-bit instructions")
    model = ModelFolder(BUNDLED)
    manifest = model.load_manifest()
    image = torch.randn(1, 1, 32, 48, 64, generator=torch.Generator().manual_seed(0))
    expected = load_module(model, manifest, 0, name)(image)[0].detach().numpy()
    logits = OnnxRuntime(takes_8_bits).load(model, manifest, 0, name)(image[0].numpy())
    assert np.abs(logits - expected).mean() < (0.02 if takes_8_bits else 1e-5) * np.abs(expected).mean()


def test_the_model_and_the_device_choose_the_runtime(trained_copy, monkeypatch):
    model = ModelFolder.find(trained_copy)

    def chosen(**settings):
        return type(choose_runtime(model, 0, RuntimeSettings(**{"device": "cpu"} | settings)))

    assert [chosen(), chosen(precision="float32"), chosen(precision="bfloat16")] == [
        OnnxRuntime,
        OnnxRuntime,
        TorchRuntime,
    ]
    with monkeypatch.context() as patch:
        patch.setattr(choice, "_has_gpu_driver", lambda: True)
        patch.setattr("autoatria.runtime.gpus.usable_gpus", lambda: ["cuda:0"])
        assert choice.uses_gpu(RuntimeSettings())
        patch.setattr(choice, "_SMALL_WEIGHTS", 1000)
        assert (chosen(), chosen(runtime="onnx")) == (TorchRuntime, OnnxRuntime)
    model.graph("locator").unlink()
    assert chosen() is TorchRuntime
    with pytest.raises(UserError, match=r"no graphs.*Export it"):
        chosen(runtime="onnx")
    model = ModelFolder.find(autoatria.export(trained_copy, trained_copy / "model.zip"))
    assert chosen() is OnnxRuntime


def test_a_network_whose_graph_would_be_wrong_gets_none(trained_copy, monkeypatch, capsys):
    model = ModelFolder.find(trained_copy)
    model.graph("roi").unlink()
    rewrite = graphs.in_planes

    def wrongly(module, is_8_bit):
        planar = rewrite(module, is_8_bit)
        planar.head.bias.data += 1
        return planar

    monkeypatch.setattr(graphs, "in_planes", wrongly)
    assert not [*graphs.missing_graphs(model, 0)]
    assert "it will run on torch" in capsys.readouterr().out


def test_the_bundled_model_predicts_without_torch_and_leaves_no_trace_of_telemetry(phantoms, tmp_path):
    script = (
        "import autoatria, os, sys\n"
        f"autoatria.predict({str(phantoms / 'scans/p10.nii.gz')!r}, 'out', 'bundled', workers=0, device='cpu')\n"
        "print('torch' in sys.modules, 'onnxruntime' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    (home := tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment | {"HOME": str(home)}, text=True
    )
    assert (printed.splitlines()[-1], [*home.iterdir()]) == ("False True 1", [])


def test_another_program_can_segment_with_the_exported_graphs_and_their_description(phantoms, trained, tmp_path):
    archive = zipfile.ZipFile(autoatria.export(trained, tmp_path / "model.onnx.zip", format="onnx"))
    assert sorted(archive.namelist()) == ["fold_0/locator.onnx", "fold_0/roi.onnx", "inputs.json"]
    description = json.loads(archive.read("inputs.json"))
    roi = description["networks"]["roi"]
    assert (description["classes"], roi["spacing_mm"]) == (["background", "LA", "RA"], [3.4, 3.4, 3.8])
    # This phantom is stored in LPS order, at the network's spacing.
    image, truth = (load(phantoms / f"dataset/{folder}/p0.nii.gz") for folder in ("images", "labels"))
    corner = np.argwhere(truth).mean(axis=0).astype(int) - np.array(roi["usual_shape"]) // 2
    cuboid = tuple(slice(first, first + size) for first, size in zip(corner, roi["usual_shape"]))
    crop = image[cuboid].astype(np.float32)
    (logits,) = onnxruntime.InferenceSession(archive.read("fold_0/roi.onnx")).run(
        ["logits"], {"image": ((crop - crop.mean()) / crop.std())[None, None]}
    )
    assert dice(logits[0].argmax(0), truth[cuboid]) > 0.85
    with pytest.raises(UserError, match="graphs for other programs"):
        autoatria.load_model(tmp_path / "model.onnx.zip")
