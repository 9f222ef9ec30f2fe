import numpy as np
import pytest
from helpers import grids
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from shapes import codes, described
from sheets import count_pieces
from vtkmodules.vtkFiltersCore import vtkMassProperties
from vtkmodules.vtkIOGeometry import vtkSTLReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from autoatria.anatomy.measures import measure
from autoatria.datasets.phantom import make_phantom
from autoatria.errors import UserError
from autoatria.geometry.grid import Grid
from autoatria.geometry.handles import count_handles, without_handles
from autoatria.surfaces.extract import extract_mesh, extract_surface
from autoatria.surfaces.formats import mesh_writers
from autoatria.surfaces.polydata import from_polydata
from autoatria.surfaces.remesh import remesh

SHAPE = (24, 20, 16)


def assert_closed_and_manifold(surface):
    """Every edge is walked once in each direction."""
    edges = np.concatenate([surface.triangles[:, pair] for pair in ([0, 1], [1, 2], [2, 0])])
    forward = {*map(tuple, edges.tolist())}
    assert len(forward) == len(edges)
    assert forward == {*map(tuple, edges[:, ::-1].tolist())}


def assert_fits(surface, inside, grid):
    volume, centre = surface.volume_and_centroid()
    assert volume == pytest.approx(inside.sum() * grid.voxel_ml * 1000, rel=0.005)
    assert np.linalg.norm(centre - grid.to_patient(np.argwhere(inside).mean(axis=0))) < 0.05


def euler_number(surface):
    return len(surface.points) - len(surface.triangles) // 2


def handles(surface):
    return count_pieces(surface) - euler_number(surface) // 2


def ellipsoid(radii, spacing=(1, 1, 1)):
    shape = tuple(int(2 * radius / step) + 6 for radius, step in zip(radii, spacing))
    grid = Grid.of(shape, spacing, np.eye(3), -np.multiply(shape, spacing) / 2 + 0.3)
    points = grid.to_patient(np.moveaxis(np.indices(shape), 0, -1))
    return np.linalg.norm(points / radii, axis=-1) <= 1, grid


@given(grids(SHAPE), st.integers(0, 10_000), st.sampled_from([0, 0.7, 2.5]))
def test_any_mask_on_any_grid_gives_a_closed_outward_surface_that_fits(grid, seed, smoothness):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), smoothness)
    inside = field > np.quantile(field, 0.6)
    surface = extract_surface(inside, grid)
    assert_closed_and_manifold(surface)
    assert_fits(surface, inside, grid)


@pytest.mark.parametrize("region", [np.s_[5, 5, 5], np.s_[2:20, 5, 5], np.s_[2:20, 2:18, 5], np.s_[:, :, :]])
def test_single_voxels_threads_sheets_and_whole_scans(region):
    inside, grid = np.zeros(SHAPE, bool), Grid.of(SHAPE, (1, 2, 3), np.eye(3))
    inside[region] = True
    surface = extract_surface(inside, grid)
    assert_closed_and_manifold(surface)
    assert_fits(surface, inside, grid)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.6, 0.6, 2)])
def test_a_ball_comes_out_smooth_and_measures_right(spacing):
    surface = extract_surface(*ellipsoid((20, 20, 20), spacing))
    radii = np.linalg.norm(surface.points, axis=1)
    assert np.abs(radii - 20).mean() < 0.15
    assert np.einsum("ij,ij->i", surface.normals, surface.points / radii[:, None]).mean() > np.cos(np.radians(10))
    measures = measure(0, surface)
    assert measures.surface_cm2 == pytest.approx(4 * np.pi * 4, rel=0.02)
    assert measures.sphericity > 99


def test_measures_of_a_spheroid():
    measures = measure(0, extract_surface(*ellipsoid((15, 30, 15))))
    # The same sums over the exact surface, in rings around the long axis.
    angle = np.linspace(0, np.pi, 10_000)
    area, radius = (
        np.sin(angle) * np.hypot(30 * np.sin(angle), 15 * np.cos(angle)),
        np.hypot(30 * np.cos(angle), 15 * np.sin(angle)),
    )
    mean = np.average(radius, weights=area)
    assert measures.sphericity == pytest.approx(
        100 * (1 - np.average((radius - mean) ** 2, weights=area) ** 0.5 / mean), abs=0.3
    )
    assert (measures.extent_lr_mm, measures.extent_ap_mm, measures.extent_si_mm) == pytest.approx((30, 60, 30), abs=0.8)


@pytest.mark.parametrize(("suffix", "reader"), [(".vtp", vtkXMLPolyDataReader()), (".stl", vtkSTLReader())])
def test_files_read_back_closed_and_name_their_frame(tmp_path, suffix, reader):
    inside, grid = ellipsoid((10, 12, 8))
    mesh_writers(extract_mesh(inside, 1, grid), suffix[1:])[suffix](tmp_path / f"é{suffix}")
    reader.SetFileName(str(tmp_path / f"é{suffix}"))
    reader.Update()
    assert_closed_and_manifold(from_polydata(reader.GetOutput()))
    mass = vtkMassProperties()
    mass.SetInputData(reader.GetOutput())
    assert mass.GetVolume() == pytest.approx(inside.sum(), rel=0.002)
    if suffix == ".stl":
        assert "SPACE=LPS" in reader.GetHeader()
    else:
        assert reader.GetOutput().GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "LPS"


@pytest.mark.parametrize("edge", [1.0, 3.0])
def test_remeshing_gives_even_triangles_and_keeps_the_shape(edge):
    _, mask, grid = make_phantom(3, (1.6, 1.6, 2.5))
    surface = remesh(extract_mesh(mask, 1, grid), edge)
    assert_closed_and_manifold(surface)
    assert_fits(surface, mask == 1, grid)
    corners = surface.points[surface.triangles]
    sides = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2), axis=1).T
    assert sides.mean() == pytest.approx(edge, rel=0.1)
    smallest_angles = np.arccos((sides[1] ** 2 + sides[2] ** 2 - sides[0] ** 2) / (2 * sides[1] * sides[2]))
    assert np.percentile(np.degrees(smallest_angles), 1) > 15


@given(grids(SHAPE, spacing=(0.8, 2)), st.integers(0, 10_000), st.sampled_from([0.4, 1.0, 1.5]))
@settings(max_examples=12)
def test_remeshing_any_shape_keeps_it_closed_and_keeps_its_topology(grid, seed, edge):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 3)
    plain = extract_mesh(field > np.quantile(field, 0.5), 1, grid, keeps_rings=True)
    even = remesh(plain, edge)
    assert even.is_closed()
    assert euler_number(even) == euler_number(plain)


def test_a_fine_edge_gives_even_triangles_on_the_surface():
    inside, grid = ellipsoid((12, 12, 12))
    surface = remesh(extract_mesh(inside, 1, grid), 0.4)
    sides = np.linalg.norm(np.diff(surface.points[surface.triangles], axis=1), axis=2)
    assert (sides.mean(), sides.std() < 0.06) == (pytest.approx(0.4, rel=0.06), True)
    assert np.abs(np.linalg.norm(surface.points, axis=1) - 12).max() < 0.4


def test_an_edge_too_long_for_the_shape_is_refused():
    inside, grid = ellipsoid((10, 10, 10))
    with pytest.raises(UserError, match="too thin for triangles so large"):
        remesh(extract_mesh(inside, 1, grid), 30)


@given(grids((12, 10, 9)), st.integers(0, 10_000), st.sampled_from([0, 0.7, 1.5]))
@settings(max_examples=20)
def test_handles_are_counted_and_none_is_left(grid, seed, smoothness):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=grid.shape), smoothness)
    inside = field > np.quantile(field, 0.5)
    before, after = extract_surface(inside, grid), extract_mesh(inside, 1, grid)
    assert (handles(before), handles(after)) == (after.removed_handles, 0)
    assert_closed_and_manifold(after)
    assert_fits(after, inside, grid)


def test_a_bridge_between_two_limbs_is_cut_and_a_pinhole_is_filled():
    clean = np.zeros((40, 30, 40), bool)
    clean[:, :, :20] = clean[10:17, 10:17] = clean[19:26, 10:17] = True
    flawed = clean.copy()
    flawed[17:19, 12:14, 30:32] = True
    flawed[33, 15] = False
    assert count_handles(flawed) == 2
    mended = without_handles(flawed, np.ones(3))
    assert count_handles(mended) == 0
    assert (clean & flawed & ~mended).sum() <= 4
    assert mended[33, 15].any()


def test_a_ring_of_muscle_stays_a_ring_unless_it_is_an_atrium():
    x, y, _ = np.indices((50, 50, 30)) - 25
    ring, grid = (np.abs(np.hypot(x, y) - 18) < 4).astype(np.uint8), Grid.of((50, 50, 30), (1, 1, 1), np.eye(3))
    muscle, atrium = (described(ring, grid, {name: (1,)}) for name in ("myocardium", "RA"))
    assert (handles(muscle.meshes["myocardium"]), codes(muscle)) == (1, [])
    assert (handles(atrium.meshes["RA"]), "handles" in codes(atrium)) == (0, True)


def test_an_edge_that_would_exhaust_memory_is_refused():
    with pytest.raises(UserError, match="past the limit of 500,000"):
        remesh(extract_surface(*ellipsoid((10, 10, 10))), 0.001)
