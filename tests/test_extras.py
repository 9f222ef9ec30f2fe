"""Structures that a model learns but writes only when asked."""

import numpy as np
import pytest
import yaml
from helpers import dice, save

import autoatria
from autoatria.datasets.phantom import make_phantom
from autoatria.errors import UserError
from autoatria.planning.work import WorkFolder


def test_the_cuboid_fits_only_the_main_structures(phantoms, tmp_path):
    def planned(name, **settings):
        return autoatria.plan_and_preprocess(phantoms / "dataset", tmp_path / name, **settings)

    planned("both", labels="LA:1,RA:2", main="left atrium")
    planned("left", labels="LA:1")
    both, left = (WorkFolder(tmp_path / name).load().plan for name in ("both", "left"))
    assert (both.roi, [own.is_extra for own in both.structures]) == (left.roi, [False, True])
    with pytest.raises(UserError, match="has no 'LV'"):
        planned("both", labels="LA:1,RA:2", main="LV")


def test_an_extra_is_written_whole_when_asked_for_and_changes_no_other_voxel(trained_copy, tmp_path):
    manifest = trained_copy / "model/model.json"
    manifest.write_text("true".join(manifest.read_text().replace('"is_extra": false', '"is_extra": @').rsplit("@", 1)))
    manifest.write_text(manifest.read_text().replace("@", "false"))
    image, truth, grid = make_phantom(60, (3.4, 3.4, 3.8))
    scan = save(tmp_path / "a.nii", image, grid)
    plain, every = (autoatria.load_model(trained_copy, labels=labels).predict(scan) for labels in (None, "all"))
    assert ([*plain.measures], [*every.measures], [*every.expected_dice]) == (["LA"], ["LA", "RA"], ["LA", "RA"])
    assert np.array_equal(plain.stored_mask(), every.stored_mask() == 1)
    assert dice(every.stored_mask() == 2, truth == 2) > 0.9


def test_a_list_of_datasets_can_give_each_structure_its_value(phantoms, tmp_path):
    listing = {"labels": {"RA": 7, "LA": 5}, "datasets": [{"path": str(phantoms / "dataset"), "labels": "LA:1,RA:2"}]}
    (tmp_path / "list.yaml").write_text(yaml.safe_dump(listing))
    autoatria.plan_and_preprocess(tmp_path / "list.yaml", tmp_path / "work")
    assert WorkFolder(tmp_path / "work").load().plan.names == {5: "LA", 7: "RA"}
