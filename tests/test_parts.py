"""Parts, valves, regions and measures, on shapes whose answers are known and on masks that people labelled."""

import anatomy
import numpy as np
import pytest
from conftest import unpacked
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from shapes import APPENDAGE, LIPV, LSPV, RIPV, RSPV, USUAL, Tube, atrium, codes, described, places, unit

from autoatria import pipeline
from autoatria.geometry.grid import Grid
from autoatria.parts import Part, Region
from autoatria.result import Result
from autoatria.scans.scan import Scan
from autoatria.step_settings import DescribeSettings

TRUE, GRID = atrium()
BALL_ML = 4 / 3 * np.pi * 2.5**3
TRUNK = Tube(Part.COMMON_TRUNK, (0.65, 0.55, 0.5), 11)
CAVAE = (Tube(Part.SVC, (0, 0.25, 1), 9, 28), Tube(Part.IVC, (-0.1, 0.5, -0.9), 10, 22))


@pytest.fixture(scope="module")
def usual():
    return described(TRUE, GRID)


def assert_parts_are(result, true):
    found = result.stored_parts()
    assert np.array_equal(found > 0, true > 0)
    for part in np.unique(true)[1:]:
        assert 2 * np.sum((found == part) & (true == part)) / (np.sum(found == part) + np.sum(true == part)) > 0.9


def centre_of(mesh, array, value):
    return np.average(mesh.centres, axis=0, weights=mesh.areas * (mesh.cell_data[array] == value))


def test_the_measures_of_a_ball_with_tubes(usual):
    assert_parts_are(usual, TRUE)
    row = usual.measures["LA"].row()
    assert (row["veins"], codes(usual)) == (4, [])
    assert row["body_volume_ml"] == pytest.approx(BALL_ML, rel=0.015)
    assert row["appendage_volume_ml"] == pytest.approx(np.sum(TRUE == Part.APPENDAGE) * GRID.voxel_ml, rel=0.06)
    assert (row["body_ap_mm"], row["body_sphericity"] > 98.5) == (pytest.approx(50, abs=0.6), True)
    for tube in USUAL:
        name = tube.part.name.lower()
        assert (row[f"{name}_min_mm"], row[f"{name}_max_mm"]) == pytest.approx([2 * tube.radius] * 2, abs=1.5)
        assert row[f"{name}_area_mm2"] == pytest.approx(np.pi * tube.radius**2, rel=0.12)


def test_the_diameter_of_a_tilted_body_is_its_chord_and_an_oval_ostium_has_two():
    turn = Rotation.from_euler("z", 30, degrees=True).as_matrix()
    parts, grid = atrium((), (36, 18, 25), turn=turn)
    x, y, z = np.moveaxis(places(grid), -1, 0)
    parts[(parts == 0) & (np.hypot(x / 9, y / 5) < 1) & (z > 0) & (z < 42)] = Part.LSPV
    measures = described(parts, grid, parts=parts).measures["LA"]
    assert measures.body_ap_mm == pytest.approx(2 / np.hypot(np.sin(np.pi / 6) / 36, np.cos(np.pi / 6) / 18), abs=0.6)
    oval = measures.ostia["lspv"]
    assert (oval.max_mm, oval.min_mm) == pytest.approx((18, 10), abs=1.5)


@pytest.mark.parametrize(
    ("tubes", "veins", "remarks", "ostium"),
    [
        ((RSPV, RIPV, TRUNK, APPENDAGE), 3, [], "left_trunk"),
        ((*USUAL, Tube(Part.FURTHER_VEIN, (-0.4, 0.4, 0.85), 3.5)), 5, [], "further_vein"),
        ((RSPV, RIPV, LSPV, LIPV), 4, ["no_appendage"], "lspv"),
        ((RSPV, RIPV, LSPV, APPENDAGE), 3, ["veins_missing"], "lspv"),
        ((), 0, ["veins_missing"], None),
    ],
)
def test_other_anatomies(tubes, veins, remarks, ostium):
    true, grid = atrium(tubes, spacing=(1.5, 1.5, 1.5))
    result = described(true, grid)
    assert_parts_are(result, true)
    assert (result.measures["LA"].veins, codes(result)) == (veins, remarks)
    assert ostium in (result.measures["LA"].ostia or [None])


def test_a_leak_is_no_vein():
    true, grid = atrium((*USUAL, Tube(Part.LA_BODY, (-0.2, 0, -1), 6)))
    result = described(true, grid)
    assert_parts_are(result, true)
    assert (result.measures["LA"].veins, codes(result)) == (4, ["stray_limb"])


def test_a_middle_vein_leaves_the_others_their_names():
    right = RSPV._replace(direction=(-0.8, -0.1, 0.6)), RIPV._replace(direction=(-0.7, 0.5, -0.5))
    true, grid = atrium((*right, Tube(Part.FURTHER_VEIN, (-1, 0.15, 0), 3.5), LSPV, LIPV, APPENDAGE))
    assert_parts_are(described(true, grid), true)


@given(st.tuples(*[st.floats(-11, 11)] * 3), st.tuples(*[st.floats(1.1, 2)] * 3), st.floats(0.5, 1.4))
@settings(max_examples=6)
def test_turn_spacing_and_size_change_no_name_and_no_share(degrees, spacing, size):
    true, grid = atrium(spacing=spacing, turn=Rotation.from_rotvec(degrees, degrees=True).as_matrix())
    result = described(true, Grid.of(grid.shape, size * grid.spacing, np.eye(3), (200, -80, 40)))
    assert_parts_are(result, true)
    assert result.measures["LA"].body_volume_ml == pytest.approx(BALL_ML * size**3, rel=0.02)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 1)])
def test_a_mirrored_atrium_gets_no_names_and_keeps_its_other_measures(axes):
    result = described(np.flip(TRUE, axes), GRID, open=True)
    assert codes(result) == ["parts_unsure", "not_opened"]
    assert not (result.parts.any() or any(flag.judges_mask for flag in result.remarks) or result.meshes["LA"].cell_data)
    assert (result.measures["LA"].body_volume_ml, result.measures["LA"].volume_ml > BALL_ML) == (None, True)


@pytest.mark.parametrize("region", [np.s_[5, 5, 5], np.s_[2:20, 5, 5], np.s_[2:20, 2:18, 5]])
def test_what_is_no_atrium_is_flagged(region):
    mask = np.zeros((24, 20, 16), np.uint8)
    mask[region] = 1
    assert described(mask, Grid.of(mask.shape, (1, 2, 3), np.eye(3))).flags


def test_only_an_atrium_has_parts():
    named, other = (described(TRUE > 0, GRID, {name: (1,)}, open=True) for name in ("Left_Atrium", "liver"))
    assert (named.measures["Left_Atrium"].veins, [*named.open_meshes]) == (4, ["Left_Atrium"])
    assert (other.parts, other.open_meshes, codes(other)) == (None, {}, ["no_atrium"])


def test_a_users_parts_are_used_as_they_are():
    own = np.select(
        [TRUE == Part.LSPV, TRUE == Part.LIPV, TRUE == Part.APPENDAGE], [13, 12, 1], TRUE.astype(int)
    ).astype(np.uint8)
    # The user has painted past the mask, and left the body blank.
    painted = np.where(TRUE == 0, 12, own * (own != Part.LA_BODY)).astype(np.uint8)
    result = described(TRUE, GRID, parts=painted)
    assert np.array_equal(result.stored_parts(), own)
    measures = result.measures["LA"]
    assert (measures.body_volume_ml, measures.appendage_volume_ml) == (
        pytest.approx(np.sum(own == 1) * 1.2**3 / 1000),
        0,
    )
    assert unit(centre_of(result.meshes["LA"], "part", Part.LIPV)) @ unit(LSPV.direction) > 0.99
    stray = described(TRUE, GRID, parts=np.where(TRUE == Part.APPENDAGE, 99, TRUE).astype(np.uint8))
    assert "hold 99" in stray.flags[0]


def test_a_valve_is_the_flat_face_or_where_the_ventricle_is():
    flat, touched = unit((0.75, -0.3, -0.55)), unit((0.1, -0.7, -0.7))
    mask = ((TRUE > 0) & (places(GRID) @ flat < 19)).astype(np.uint8)
    assert unit(centre_of(described(mask, GRID).meshes["LA"], "part", Part.MITRAL_VALVE)) @ flat > 0.99
    mask[(places(GRID) @ touched > 20) & (np.linalg.norm(places(GRID), axis=-1) < 40)] = 3
    both = Result.of_mask(Scan.of([mask], GRID), {"LA": (1,), "LV": (3,)}, mask)
    mesh = pipeline.describe(both.with_only({"LA": (1,)}), DescribeSettings()).meshes["LA"]
    assert unit(centre_of(mesh, "part", Part.MITRAL_VALVE)) @ touched > 0.98
    assert mesh.areas[mesh.cell_data["part"] == Part.MITRAL_VALVE].sum() == pytest.approx(np.pi * 15**2, rel=0.2)


def test_venae_cavae_are_found_by_their_shape_or_by_their_labels():
    true, grid = atrium(CAVAE, body=Part.RA_BODY)
    joined = described(true > 0, grid, {"RA": (1,)}, open=True)
    assert_parts_are(joined, true)
    apart = Result.of_mask(Scan.of([true], grid), {"RA": (2,), "SVC": (21,), "IVC": (22,)}, true)
    apart = pipeline.describe(apart.with_only({"RA": (2,)}), DescribeSettings(open=True))
    assert np.array_equal(apart.stored_parts(), true * (true == Part.RA_BODY))
    for result in (joined, apart):
        measures = result.measures["RA"]
        assert (measures.body_volume_ml, measures.veins) == (pytest.approx(BALL_ML, rel=0.03), None)
        assert measures.ostia["svc"].min_mm == pytest.approx(18, abs=2.5)
        assert [*result.open_meshes["RA"].rims] == ["svc", "ivc", "tricuspid_valve"]


def test_six_regions_share_out_the_body_and_lie_where_their_names_say(usual):
    mesh = usual.meshes["LA"]
    regions = mesh.cell_data["region"]
    assert np.array_equal(regions > 0, mesh.cell_data["part"] == Part.LA_BODY)
    expected = {
        Region.ROOF: (-0.3, 0, 1),
        Region.POSTERIOR: (-0.2, 0.8, 0.5),
        Region.FLOOR: (0.1, 0.6, -0.8),
        Region.ANTERIOR: (-0.1, -0.9, 0.3),
        Region.SEPTUM: (-0.6, -0.4, -0.6),
        Region.LATERAL: (1, 0.1, 0.1),
    }
    for region, direction in expected.items():
        assert unit(centre_of(mesh, "region", region)) @ unit(direction) > 0.9, region
        assert 0.03 < mesh.areas[regions == region].sum() / mesh.areas[regions > 0].sum() < 0.35


def enhanced(where, noise=0):
    """Give an LGE scan of the usual shape. Its wall is as bright as its blood, but half as bright again `where`."""
    is_wall = (TRUE == 0) & (ndimage.distance_transform_edt(TRUE == 0, 1.2) < 4.5)
    return np.random.default_rng(0).normal(100 + 50 * (is_wall & where), noise)


def test_fibrosis_leaves_out_veins_and_valve_and_goes_to_its_region(usual):
    points, mesh = places(GRID), usual.meshes["LA"]
    radii = np.linalg.norm(points, axis=-1)

    def within(array, value, degrees):
        return points @ unit(centre_of(mesh, array, value)) > radii * np.cos(np.radians(degrees))

    row = (
        described(TRUE, GRID, image=enhanced((radii > 31) | within("part", 18, 25)), fibrosis=True).measures["LA"].row()
    )
    assert (row["wall_iir_above_1.2"], row["iir_above_1.2"] > 0.25) == (0, True)
    result = described(TRUE, GRID, image=enhanced(within("region", Region.FLOOR, 20)), fibrosis=True)
    row, cap_mm2 = result.measures["LA"].row(), 2 * np.pi * 25**2 * (1 - np.cos(np.radians(20)))
    for name, own in (("wall", mesh.cell_data["part"] == 1), ("floor", mesh.cell_data["region"] == Region.FLOOR)):
        assert row[f"{name}_iir_above_1.2"] == pytest.approx(cap_mm2 / mesh.areas[own].sum(), rel=0.12)
    assert (row["roof_iir_above_1.2"], row["noise_iir_above_1.2"], codes(result)) == (0, 0, [])


def test_the_noise_floor_is_what_a_wall_without_fibrosis_gets():
    own = {"fibrosis_rule": "max", "fibrosis_deviations": "1,6"}
    row = described(TRUE, GRID, image=enhanced(False, noise=20), fibrosis=True, **own).measures["LA"].row()
    assert row["pool_relative_sd"] == pytest.approx(0.2, rel=0.03)
    assert row["noise_iir_above_1.2"] == pytest.approx(row["wall_iir_above_1.2"], rel=0.2)
    assert (row["wall_sd_above_1"], row["wall_sd_above_6"]) == (pytest.approx(row["wall_iir_above_1.2"], rel=0.06), 0)
    assert row["wall_iir_above_1.2"] > 0.1


def test_bright_blood_in_a_dark_wall_is_flagged_and_unnamed_parts_withhold_no_map():
    mirrored = np.flip(TRUE, 0)
    result = described(mirrored, GRID, image=np.where(mirrored, 100, 40), fibrosis=True)
    assert codes(result) == ["parts_unsure", "not_lge"]
    row = result.measures["LA"].row()
    assert (row["iir_above_1.2"], "wall_iir_above_1.2" in row) == (0, False)


def test_the_parts_that_people_labelled(tmp_path_factory):
    root = unpacked(tmp_path_factory, "hearts").with_name("AtrialParts")
    for name, result in anatomy.masks(root / "masks"):
        mesh = pipeline.describe(result, DescribeSettings()).meshes["LA"]
        shares = anatomy.shares_named(mesh, root / f"references/{name}.vtp")
        assert (len(shares), min(shares.values()) > 0.5, shares["LA_BODY"] > 0.9) == (6, True, True)
