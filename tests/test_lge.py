"""Recognising late enhancement, and drawing masks in on it."""

import numpy as np
import pytest
from helpers import save
from scipy import ndimage

import autoatria
from autoatria.datasets.phantom import make_phantom
from autoatria.segmentation.lge import drawn_in, looks_like_lge

SPACING = (1.6, 1.6, 1.6)
RADII = np.linalg.norm(np.indices((50, 50, 50)).T - 24.5, axis=-1) * 1.6


def ball(radius_mm):
    return np.clip(0.5 + (radius_mm - RADII) / 1.6, 0, 1)


@pytest.mark.parametrize(
    ("radius", "wall", "is_grainy", "expected"),
    [(30, 1.2, True, True), (30, 0.8, True, False), (30, 1.2, False, False), (15, 1.2, True, False)],
)
def test_lge_needs_a_bright_wall_grainy_blood_and_a_pool_to_compare_with(radius, wall, is_grainy, expected):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=RADII.shape), 0 if is_grainy else 2)
    shading = np.linspace(0.8, 1.2, 50)
    image = (wall * ball(radius) + (1 - wall) * ball(radius - 2.5)) * shading + 0.05 * noise / noise.std()
    assert looks_like_lge(image, ball(radius), SPACING) == expected


@pytest.mark.filterwarnings("error")
def test_a_flat_pool_with_no_deep_blood_is_not_lge():
    slab = np.zeros((80, 80, 30))
    slab[5:75, 5:75, 10:18] = 1
    assert not looks_like_lge(slab + np.random.default_rng(0).normal(0, 0.05, slab.shape), slab, SPACING)


def test_a_body_is_drawn_in_by_the_offset_and_a_vein_by_less():
    def shrinkage_mm(radius):
        moved = drawn_in(np.stack([1 - ball(radius), ball(radius)]), [1], 1.5, SPACING)
        return radius - (3 * moved[1].sum() * 1.6**3 / (4 * np.pi)) ** (1 / 3)

    assert shrinkage_mm(30) == pytest.approx(1.5, abs=0.2)
    assert shrinkage_mm(7) < 0.8


@pytest.mark.parametrize(("classes", "between"), [([1], 2), ([1, 2], 0)])
def test_an_atrium_still_meets_its_ventricle_but_parts_from_the_other_atrium(classes, between):
    halves = np.stack([1 - ball(30), ball(30), ball(30)])
    halves[1, :25], halves[2, 25:] = 0, 0
    moved = drawn_in(halves, classes, 1.8, SPACING)
    assert moved[:, 23:28, 25, 25].argmax(axis=0).tolist() == [2, between, between, 1, 1]
    assert np.allclose(moved.sum(axis=0), 1)


def test_the_offset_is_named_in_the_result_and_can_be_overruled(trained_copy, tmp_path):
    manifest = trained_copy / "model/model.json"
    manifest.write_text(manifest.read_text().replace('"lge_offset_mm": 0.0', '"lge_offset_mm": 2'))
    image, _, grid = make_phantom(60, (3.4, 3.4, 3.8))
    scan = save(tmp_path / "a.nii", image, grid)
    auto, no, yes = (autoatria.load_model(trained_copy, lge=lge).predict(scan) for lge in ("auto", False, True))
    assert (auto.volume_ml(), auto.notes) == (no.volume_ml(), no.notes)
    assert 0.6 < yes.volume_ml() / no.volume_ml() < 0.85
    assert ["drawn in by 2 mm" in note for note in yes.summary.about("RA").notes].count(True) == 1
