"""Open meshes, their landmarks, and the files for simulators and mapping systems."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import load, save
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapes import APPENDAGE, LSPV, RIPV, RSPV, USUAL, Tube, atrium, codes, described, unit
from sheets import faults, rim_turns, smallest_angles
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

import autoatria
from autoatria.geometry.surface import Surface
from autoatria.parts import Part
from autoatria.surfaces.polydata import from_polydata

TRUE, GRID = atrium()
VEINS = USUAL[:4]


def read(reader, path):
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


@pytest.mark.parametrize(("edge", "length"), [(None, 10), (1, 5), (1, 12), (2, 8)])
def test_a_sheet_has_smooth_rims_at_the_set_length(edge, length):
    sheet = described(TRUE, GRID, open=True, edge=edge, vein_length=length).open_meshes["LA"]
    assert ([*sheet.rims], faults(sheet, 5)) == (["lspv", "lipv", "rspv", "ripv", "mitral_valve"], [])
    assert {*sheet.cell_data["part"].tolist()} == {1, 11, 12, 13, 14, 15}
    for tube in VEINS:
        rim = sheet.points[sheet.rims[tube.part.name.lower()]]
        along = rim @ unit(tube.direction)
        assert along.mean() - np.sqrt(25**2 - tube.radius**2) == pytest.approx(length, abs=1.5)
        assert np.ptp(along) < 1 + (edge or 1)
        assert np.sqrt((rim**2).sum(axis=1) - along**2).mean() == pytest.approx(tube.radius, abs=0.3)
    assert rim_turns(sheet).max() < 20 * (edge or 1.5)
    if edge:
        sides = np.linalg.norm(np.diff(sheet.points[sheet.triangles], axis=1), axis=2)
        assert (sides.mean(), smallest_angles(sheet).min() > 15) == (pytest.approx(edge, rel=0.06), True)


@given(st.tuples(*[st.floats(-11, 11)] * 3), st.floats(0, 40), st.sampled_from([None, 1.5, 3]))
@settings(max_examples=6)
def test_any_length_gives_a_sound_sheet_with_no_folded_triangle(degrees, length, edge):
    true, grid = atrium(spacing=(1.4, 1.4, 2), turn=Rotation.from_rotvec(degrees, degrees=True).as_matrix())
    sheet = described(true, grid, parts=true, open=True, edge=edge, vein_length=length).open_meshes["LA"]
    assert faults(sheet, 5) == []
    assert (np.einsum("ij,ij->i", sheet.area_vectors, sheet.normals[sheet.triangles].sum(axis=1)) > 0).all()


def test_a_trunk_is_cut_before_it_branches():
    axis = unit((0.65, 0.55, 0.5))
    forks = [Tube(Part.COMMON_TRUNK, way, 5.5, -2, tuple(26 * axis)) for way in ((0.7, 0.7, -0.3), (0.4, 0.1, 1))]
    true, grid = atrium((RSPV, RIPV, APPENDAGE, Tube(Part.COMMON_TRUNK, tuple(axis), 11, 7), *forks))
    result = described(true, grid, open=True, vein_length=20)
    sheet = result.open_meshes["LA"]
    assert ([*sheet.rims], faults(sheet, 4)) == (["rspv", "ripv", "left_trunk", "mitral_valve"], [])
    assert (sheet.points @ axis).max() < 36


def test_veins_that_touch_give_a_sheet_without_a_handle():
    ends = [36 * unit(tube.direction) for tube in (RSPV, RIPV)]
    bridge = Tube(Part.RSPV, tuple(ends[1] - ends[0]), 2, np.linalg.norm(ends[1] - ends[0]) - 25, tuple(ends[0]))
    result = described(*atrium((bridge, *USUAL)), open=True, vein_length=30)
    assert (codes(result), faults(result.open_meshes["LA"], 5)) == (["handles"], [])


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("open")
    save(root / "images/p 1.nii", np.where(TRUE, 100, 125).astype(np.int16), GRID)
    save(root / "labels/p 1.nii", (TRUE > 0).astype(np.uint8) * 7, GRID)
    own = {"labels": "LA:7", "formats": "vtp,vtk,carp,carto,ensite", "frame": "ras", "workers": 0}
    autoatria.mesh(root, root / "out", open=True, edge=2, fibrosis=True, **own)
    return root / "out"


def test_parts_are_in_the_volume_the_cells_and_opencarps_tags(written):
    assert np.mean(load(written / "parts/p 1.nii.gz")[TRUE > 0] == TRUE[TRUE > 0]) > 0.98
    closed = read(vtkXMLPolyDataReader(), written / "meshes/p 1_LA.vtp")
    assert {*vtk_to_numpy(closed.GetCellData().GetArray("part"))} == {1, 11, 12, 13, 14, 15, 18}
    tags = np.loadtxt(written / "meshes/p 1_LA_open.elem", int, skiprows=1, usecols=4)
    regions = np.loadtxt(written / "meshes/p 1_LA_open.region.dat", int)
    for reader, ending in ((vtkXMLPolyDataReader(), "vtp"), (vtkPolyDataReader(), "vtk")):
        sheet = read(reader, written / f"meshes/p 1_LA_open.{ending}")
        assert np.array_equal(vtk_to_numpy(sheet.GetCellData().GetArray("part")), tags)
        assert np.array_equal(vtk_to_numpy(sheet.GetCellData().GetArray("region")), regions)
        assert sheet.GetPointData().GetArray("IIR").GetNumberOfTuples() == sheet.GetNumberOfPoints()
    assert ({*tags}, {*regions}) == ({1, 11, 12, 13, 14, 15}, {*range(7)})


def test_landmarks_lie_on_the_sheet_in_its_frame_and_in_atrialmtks_order(written):
    points = from_polydata(read(vtkXMLPolyDataReader(), written / "meshes/p 1_LA_open.vtp")).points
    content = json.loads((written / "meshes/p 1_LA_open.landmarks.json").read_text())
    places = {name: np.array(own["position"]) for name, own in content["landmarks"].items()}
    assert content["frame"] == "RAS"
    assert np.allclose(points[[own["point"] for own in content["landmarks"].values()]], [*places.values()], atol=1e-3)
    assert unit(content["openings"]["lspv"]["centre"]) @ (unit(LSPV.direction) * (-1, -1, 1)) > 0.99
    rough = np.loadtxt(written / "meshes/p 1_LA_open.Regions.txt", delimiter=",") * (-1, -1, 1)
    nearest = [max(USUAL, key=lambda tube: unit(tube.direction) @ place).part for place in rough]
    assert nearest == [Part.RSPV, Part.RIPV, Part.LIPV, Part.LSPV, Part.APPENDAGE, Part.APPENDAGE]
    assert rough[4:] @ unit(APPENDAGE.direction) == pytest.approx((39, 23.7), abs=1.5)
    fine = np.loadtxt(written / "meshes/p 1_LA_open.Landmarks.txt", delimiter=",")
    assert np.array_equal(np.sign(fine[:, 0]), (-1, 1, -1, 1))
    header, row = (written / "meshes/p 1_LA_open.apex.csv").read_text().splitlines()
    assert (header, row.split(",")) == ("atrium,x,y,z", ["LAA", *map(str, places["appendage_tip"])])


def test_cartos_file_is_legacy_vtk_with_the_cases_name_and_the_map(written):
    path = written / "meshes/p 1_LA.carto.vtk"
    start = ["# vtk DataFile Version 3.0", "PatientData p_1 p_1 p_1", "ASCII", "DATASET POLYDATA"]
    assert path.read_text().splitlines()[:4] == start
    carto, ours = read(vtkPolyDataReader(), path), read(vtkXMLPolyDataReader(), written / "meshes/p 1_LA.vtp")
    assert np.allclose(from_polydata(carto).points, from_polydata(ours).points, atol=1e-3)
    assert np.array_equal(from_polydata(carto).triangles, from_polydata(ours).triangles)
    scalars, ratios = carto.GetPointData().GetScalars(), vtk_to_numpy(ours.GetPointData().GetArray("IIR"))
    assert np.allclose(0.6 + 0.9 * vtk_to_numpy(scalars), ratios, atol=1e-3)
    assert scalars.GetLookupTable().GetNumberOfTableValues() == 256


def test_ensites_file_is_dif_counted_from_one(written):
    root = ElementTree.parse(written / "meshes/p 1_LA.ensite.xml").getroot()
    (volume,) = volumes = root.find("DIFBody/Volumes")
    assert (root.tag, bool(root.findtext("DIFHeader/Version")), volumes.get("number")) == ("DIF", True, "1")
    assert volume.attrib == {"name": "LA", "color": "e69f0000"}
    tables = {own.tag: np.array(own.text.split(), float).reshape(int(own.get("number")), 3) for own in volume}
    surface = Surface(tables["Vertices"], tables["Polygons"].astype(int) - 1)
    assert (surface.is_closed(), surface.triangles.min()) == (True, 0)
    assert surface.volume_and_centroid()[0] == pytest.approx(np.count_nonzero(TRUE) * 1.2**3, rel=0.002)
    assert np.allclose(tables["Normals"], surface.normals, atol=1e-3)
