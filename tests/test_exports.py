"""Mesh formats, fibrosis maps, DICOM SEG and exported models, each read back by other code than wrote it."""

import base64
import sys
import zipfile
import zlib

import meshio
import numpy as np
import pydicom
import pytest
from helpers import load, rows, save
from test_dicom import write_series
from test_surfaces import ellipsoid

import autoatria
from autoatria.errors import UserError
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.geometry.surface import Surface
from autoatria.io.dicom_seg import write_dicom_seg
from autoatria.io.itk import to_image
from autoatria.io.reader import read_image
from autoatria.io.volume import Volume

BALL, CENTRED = ellipsoid((20, 20, 20))
GRID = Grid.of(BALL.shape, (1, 1, 1), axis_directions("RPS"), (70, -50, 10))
CENTRE = GRID.to_patient(np.argwhere(BALL).mean(axis=0))


def read_vtp_array(path, name, dtype):
    """Appended, base64, zlib-compressed data, as VTK's description of its XML files has it."""
    head, data = path.read_text().split('base64">')
    data = data.strip().removeprefix("_")
    head = head.split("<Polys>")[name == "connectivity"]
    offset = int(head.split(f'Name="{name}"')[1].split('offset="')[1].split('"')[0])
    blocks = np.frombuffer(base64.b64decode(data[offset : offset + 16]), "<u4")[0]
    header_length = -(-(3 + int(blocks)) * 4 // 3) * 4
    sizes = np.frombuffer(base64.b64decode(data[offset : offset + header_length]), "<u4")[3:].astype(int)
    packed = base64.b64decode(data[offset + header_length :][: -(-sizes.sum() // 3) * 4])
    return np.frombuffer(
        b"".join(zlib.decompress(packed[end - n : end]) for n, end in zip(sizes, sizes.cumsum())), dtype
    )


def read_surface(stem, file_format):
    path = stem.with_suffix(f".{file_format}")
    if file_format == "carp":
        points, elements, fibres = (stem.with_suffix(s).read_text().splitlines() for s in (".pts", ".elem", ".lon"))
        assert (int(points[0]), int(elements[0]), fibres[0]) == (len(points) - 1, len(elements) - 1, "1")
        assert {(line.split()[0], line.split()[4]) for line in elements[1:]} == {("Tr", "7")}
        assert np.allclose(np.linalg.norm(np.loadtxt(fibres[1:]), axis=1), np.ones(len(elements) - 1), atol=1e-4)
        return Surface(np.loadtxt(points[1:]) / 1000, np.loadtxt(elements[1:], int, usecols=(1, 2, 3)))
    if file_format == "vtk":
        assert path.read_text().startswith("# vtk DataFile Version 4.2")
        points, polygons = (
            part.split()[2:] for part in path.read_text().split("CELL_DATA")[0].split("POINTS")[1].split("POLYGONS")
        )
        return Surface(np.array(points, float).reshape(-1, 3), np.array(polygons, int).reshape(-1, 4)[:, 1:])
    if file_format == "vtp":
        points, triangles = read_vtp_array(path, "Points", "<f4"), read_vtp_array(path, "connectivity", "<i8")
        return Surface(points.reshape(-1, 3).astype(float), triangles.reshape(-1, 3))
    mesh = meshio.read(path)
    return Surface(mesh.points.astype(float), mesh.cells_dict["triangle"].astype(int))


@pytest.mark.parametrize(("frame", "signs"), [("lps", (1, 1, 1)), ("RAS", (-1, -1, 1))])
def test_every_format_reads_back_in_its_frame(tmp_path, frame, signs):
    formats = ["vtp", "vtk", "stl", "ply", "obj", "carp"]
    mask = save(tmp_path / "a.nii", BALL.astype(np.uint8) * 7, GRID)
    autoatria.mesh(mask, tmp_path / "out", formats=",".join(formats), frame=frame, edge=2, labels="LA:7")
    for file_format in formats:
        surface = read_surface(tmp_path / "out/meshes/a_LA", file_format)
        volume, centre = surface.volume_and_centroid()
        assert surface.is_closed()
        assert volume == pytest.approx(BALL.sum(), rel=0.002)
        assert np.allclose(centre, CENTRE * signs, atol=0.01)
    for suffix in ("vtk", "stl", "ply", "obj"):
        assert f"SPACE={frame.upper()}".encode() in (tmp_path / f"out/meshes/a_LA.{suffix}").read_bytes()[:200]


@pytest.mark.parametrize("gain", [1, 37])
def test_the_highest_fibrosis_of_two_known_patches(tmp_path, gain):
    """Caps of a quarter and a tenth of a sphere, brighter than its blood, and a brighter organ out of reach."""
    ball, grid = (np.pad(BALL, 6), CENTRED.cropped((slice(-6, 52),) * 3))
    points = grid.to_patient(np.moveaxis(np.indices(ball.shape), 0, -1))
    radius = np.linalg.norm(points, axis=-1)
    height, in_wall = points[..., 2] / radius, (radius > 20) & (radius < 23)
    image = np.select(
        [ball, in_wall & (height > 0.5), in_wall & (height < -0.8), radius > 25], [100, 126, 150, 300], 60
    )
    save(tmp_path / "images/a.nii", image.astype(np.int16) * gain, grid)
    save(tmp_path / "labels/a.nii", ball.astype(np.uint8), grid)
    autoatria.mesh(tmp_path, tmp_path / "out", fibrosis=True, fibrosis_rule="max", formats="vtp,carp", labels="LA:1")
    (row,) = rows(tmp_path / "out/results.csv")
    assert (float(row["iir_above_1.2"]), float(row["iir_above_1.32"])) == pytest.approx((0.35, 0.1), abs=0.015)
    ratio = read_vtp_array(tmp_path / "out/meshes/a_LA.vtp", "IIR", "<f4")
    assert np.percentile(ratio, (30, 78, 96)) == pytest.approx((1, 1.26, 1.5), abs=0.01)
    assert np.allclose(np.loadtxt(tmp_path / "out/meshes/a_LA.IIR.dat"), ratio, atol=1e-4)


def test_by_default_noise_is_no_fibrosis_and_a_patch_on_the_wall_is():
    """The noise is an LGE blood pool's. The patch is a quarter of the sphere."""
    grid = Grid.of((96, 96, 48), (0.625, 0.625, 1.25), np.eye(3), (-30, -30, -30))
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    radius = np.linalg.norm(points, axis=-1)
    noise = np.random.default_rng(0).normal(100, 14, grid.shape)
    patch = 60 * ((radius > 20) & (radius < 23) & (points[..., 2] > radius / 2))

    def share(image, **settings):
        mask, scan = (to_image(Volume(voxels, grid)) for voxels in ((radius < 20).astype(np.uint8), image))
        return (
            autoatria.describe_mask(mask, scan, fibrosis=True, **settings).measures["label_1"].fibrosis["iir_above_1.2"]
        )

    assert share(noise) < 0.01 < 0.05 < share(noise, fibrosis_rule="max")
    assert share(noise + patch) == pytest.approx(0.25, abs=0.02)


def test_a_flagged_mask_gets_no_fibrosis_map_unless_forced(phantoms, trained, tmp_path):
    scan = read_image(phantoms / "scans/p10.nii.gz")
    voxels = scan.voxels.astype(np.float32)
    voxels[0, 0, 0] = np.nan
    flagged = save(tmp_path / "a.nii", voxels, scan.grid)
    refused, forced = (autoatria.load_model(trained, fibrosis=setting).predict(flagged) for setting in (True, "force"))
    assert (refused.measures["LA"].fibrosis, "fibrosis=force" in refused.flags[-1]) == ({}, True)
    assert [*forced.measures["LA"].fibrosis] == ["iir_above_1.2", "iir_above_1.32"]


def seg_on_grid(path, grid):
    """Place each frame by its own position."""
    seg, mask = pydicom.dcmread(path), np.zeros(grid.shape, int)
    for frame, tags in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence):
        index = np.linalg.solve(grid.affine, [*tags.PlanePositionSequence[0].ImagePositionPatient, 1])
        assert np.allclose(index[:3], [0, 0, round(index[2])], atol=0.01)
        (segment,) = (
            tags.get("SegmentIdentificationSequence")
            or seg.SharedFunctionalGroupsSequence[0].SegmentIdentificationSequence
        )
        mask[:, :, round(index[2])][frame.T > 0] = segment.ReferencedSegmentNumber
    return mask, [segment.SegmentLabel for segment in seg.SegmentSequence]


def test_dicom_seg_reads_back_onto_the_same_voxels(phantoms, trained, tmp_path):
    scan = read_image(phantoms / "scans/p11.nii.gz")
    write_series(
        tmp_path / "in/a",
        scan.voxels,
        scan.grid,
        StudyInstanceUID="1.2.4",
        FrameOfReferenceUID="1.2.5",
        SliceThickness=3,
    )
    assert autoatria.predict(tmp_path / "in", tmp_path / "out", trained, dicom_seg=True).exit_status == 0
    mask, names = seg_on_grid(tmp_path / "out/dicom_seg/a.dcm", read_image(tmp_path / "out/a.nii.gz").grid)
    assert names == ["LA", "RA"]
    assert np.array_equal(mask, load(tmp_path / "out/a.nii.gz"))


@pytest.mark.parametrize("name", ["philips_classic", "philips_enhanced.dcm", "siemens_sagittal"])
def test_dicom_seg_of_public_series(formats, tmp_path, name):
    scan = read_image(formats / "dicom" / name)
    mask = (scan.voxels > np.percentile(scan.voxels, 90)) * 420
    write_dicom_seg(tmp_path / "seg.dcm", mask, {420: "LA"}, scan.slices)
    assert np.array_equal(seg_on_grid(tmp_path / "seg.dcm", scan.grid)[0] * 420, mask)


def test_dicom_seg_without_highdicom_says_what_to_install(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "highdicom", None)
    with pytest.raises(UserError, match="pip install highdicom"):
        autoatria.predict(tmp_path, tmp_path / "out", trained, dicom_seg=True)


def test_an_exported_model_predicts_the_same_and_names_no_case(phantoms, trained, tmp_path):
    archive = autoatria.export(trained, tmp_path / "model.zip")
    for name, model in (("folder", trained), ("file", archive)):
        autoatria.predict(phantoms / "scans", tmp_path / name, model)
    assert (tmp_path / "file/p10.nii.gz").read_bytes() == (tmp_path / "folder/p10.nii.gz").read_bytes()
    assert b'"p3"' not in archive.read_bytes()
    with pytest.raises(UserError, match="it exists"):
        autoatria.export(trained, archive)
    assert len(autoatria.run(phantoms / "dataset", tmp_path / "tuned", fold=0, steps=2, from_=archive)) == 4


def test_damaged_or_strange_archives_are_refused(trained, tmp_path):
    content = bytearray(autoatria.export(trained, tmp_path / "model.zip").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "flipped.zip").write_bytes(content)
    (tmp_path / "half.zip").write_bytes(content[:9999])
    with zipfile.ZipFile(tmp_path / "escape.zip", "w") as archive:
        archive.writestr("../model.json", "{}")
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", bytes(10**7))
    for name, words in (
        ("flipped", "CRC"),
        ("half", "incomplete"),
        ("escape", "no part of a model"),
        ("bomb", "more than"),
    ):
        with pytest.raises(UserError, match=words):
            autoatria.load_model(tmp_path / f"{name}.zip")
