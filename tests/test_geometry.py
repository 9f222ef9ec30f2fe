import numpy as np
import pytest
from helpers import SHAPE, grids, orientations
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from autoatria.geometry.box import Box
from autoatria.geometry.correction import Geometry
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.geometry.morphology import filled, largest_piece, opened, pieces
from autoatria.geometry.orientation import Turn
from autoatria.geometry.resample import resample


def test_letters_name_the_direction_in_which_each_index_grows():
    assert axis_directions("ASR").T.tolist() == [[0, -1, 0], [0, 0, 1], [-1, 0, 0]]


@pytest.mark.parametrize("letters", ["RLS", "RA", "XYZ", "RASL", ""])
def test_impossible_orientations_are_refused(letters):
    with pytest.raises(ValueError, match="three letters"):
        axis_directions(letters)


@given(orientations)
def test_orientation_round_trips(letters):
    assert Grid.of(SHAPE, (1, 2, 3), axis_directions(letters)).orientation == letters


@given(grids())
def test_turning_leaves_every_voxel_where_it_was_in_the_patient(grid):
    turn = Turn.to_lps(grid)
    turned = turn.apply_to_grid(grid)
    before = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    after = turned.to_patient(np.moveaxis(np.indices(turned.shape), 0, -1))
    assert turned.orientation == "LPS"
    for axis in range(3):
        assert np.allclose(turn.apply(before[..., axis]), after[..., axis])


@given(grids(), orientations)
def test_a_correction_sets_spacing_and_orientation_and_can_be_undone(grid, letters):
    corrected = Geometry(spacing=(1, 2, 3), orientation=letters).imposed_on(grid)
    assert corrected.orientation == letters
    assert np.allclose(corrected.spacing, (1, 2, 3))
    assert Geometry.of(grid).imposed_on(corrected).distance_to(grid) < 1e-3


def test_resampling_by_one_is_a_crop():
    voxels = np.random.default_rng(0).random(SHAPE, np.float32)
    box = Box(np.array([2, 0, 5]), np.array([9, 14, 7]))
    assert np.array_equal(resample(voxels, (1, 1, 1), box), voxels[box.slices])


def test_coarsening_averages_blocks():
    voxels = np.random.default_rng(0).random(SHAPE)
    expected = voxels.reshape(4, 4, 7, 2, 4, 3).mean(axis=(1, 3, 5))
    assert np.allclose(resample(voxels, (4, 2, 3), Box.whole((4, 7, 4))), expected)


@given(st.tuples(*[st.floats(0.2, 1)] * 3), grids())
def test_refining_interpolates_as_scipy_does_in_any_memory_order(step, grid):
    voxels = Turn.to_lps(grid).apply(np.random.default_rng(0).random(SHAPE))
    box = Box.whole(voxels.shape).scaled(1 / np.array(step)) & Box.whole((20, 20, 20))
    positions = (np.indices(box.shape).T + 0.5) * step - 0.5
    expected = ndimage.map_coordinates(voxels, positions.T, order=1, mode="nearest")
    assert np.allclose(resample(voxels, step, box), expected, atol=1e-5)


@given(st.integers(0, 10_000))
def test_bounding_box_and_filling_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    sparse, dense = random.random(SHAPE) < 0.003, random.random(SHAPE) < 0.7
    box = Box.bounding(sparse)
    assert ([box.slices] if box else []) == ndimage.find_objects(sparse.astype(int))
    assert np.array_equal(filled(dense), ndimage.binary_fill_holes(dense))


def test_largest_piece_and_opening():
    mask = np.zeros((20, 20, 20), bool)
    mask[2:12, 2:12, 2:12] = mask[12:18, 6, 6] = mask[18, 18, 18] = True
    assert largest_piece(mask).sum() == 1006
    assert not largest_piece(np.zeros_like(mask)).any()
    assert opened(mask, 2)[6, 6, 6]
    assert not opened(mask, 2)[14:].any()


def test_each_turn_knows_the_orientation_that_it_undoes():
    for turn in Turn.every():
        assert Turn.to_lps(Grid.of((2, 3, 4), (1, 1, 1), axis_directions(turn.orientation))) == turn
    assert len({turn.orientation for turn in Turn.every()}) == 48


@given(st.integers(0, 999), st.tuples(*[st.integers(1, 12)] * 3), st.floats(0, 1), st.booleans())
def test_pieces_are_numbered_as_scipy_numbers_them(seed, shape, density, by_corners):
    mask = (np.random.default_rng(seed).random(shape) < density**2).transpose(2, 0, 1)[::-1]
    expected, count = ndimage.label(mask, np.ones((3, 3, 3)) if by_corners else None)
    numbered, sizes = pieces(mask, by_corners)
    assert np.array_equal(numbered, expected)
    assert np.array_equal(sizes, np.bincount(expected[mask], minlength=count + 1))
