import base64
import json
import zlib
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import GRID, box_mask, grids, noisy_image, save
from hypothesis import given, settings
from PIL import Image

import autoatria
from autoatria.errors import UserError
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.geometry.surface import Surface
from autoatria.pipeline import describe
from autoatria.reporting.colours import COMPARISON, RATIO_SCALE
from autoatria.reporting.pictures import comparison_picture
from autoatria.reporting.scene import scene_script
from autoatria.result import Result
from autoatria.scans.scan import Scan
from autoatria.step_settings import DescribeSettings


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.cases, self.sources, self.text = [], [], [], path.read_text(encoding="utf-8")
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if self.tags and self.tags[-1] == "h2" and data.strip():
            self.cases.append(data)


def pixels_of(picture, colour):
    return np.abs(np.asarray(picture).astype(int) - colour).max(axis=2) < 40


def test_cross_validation_and_evaluate_get_a_page(trained, tmp_path):
    page = Page(trained / "report.html")
    assert [source[:15] for source in page.sources] == ["data:image/png;", "data:image/jpeg", "data:image/jpeg"]
    for name, mask in (("good", box_mask()), ("poor", np.roll(box_mask(), 3, 0))):
        save(tmp_path / f"p/{name}.nii", mask)
        save(tmp_path / f"r/labels/{name}.nii", box_mask())
        save(tmp_path / f"r/images/{name}.nii", noisy_image())
    autoatria.evaluate(tmp_path / "p", tmp_path / "r", tmp_path / "out")
    assert Page(tmp_path / "out/report.html").cases == ["poor", "good"]


def test_slices_show_the_patients_left_on_the_right_and_the_head_on_top():
    picture = comparison_picture(
        Scan.of([box_mask(0)], GRID, [(0, 1)]), np.roll(box_mask(), (2, 2), (0, 2)), box_mask()
    )
    predicted, reference = (
        np.argwhere(pixels_of(picture, COMPARISON[f"{kind} only"])[:, 240:480]).mean(axis=0)
        for kind in ("prediction", "reference")
    )
    assert predicted[0] < reference[0]
    assert predicted[1] > reference[1]


def test_view_writes_the_same_picture_for_any_axis_order_with_no_display(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    mirrored = Grid.of(GRID.shape, GRID.spacing, axis_directions("RPS"), GRID.to_patient((15, 0, 0)))
    for name, step, grid in (("a", 1, GRID), ("b", -1, mirrored)):
        scan = save(tmp_path / f"{name}.nrrd", noisy_image()[::step], grid)
        autoatria.view(save(tmp_path / f"{name}.nii", box_mask()[::step], grid), tmp_path / f"{name}.png", scan)
    first, second = (np.asarray(Image.open(tmp_path / f"{name}.png"))[:, :1440] for name in "ab")
    assert np.array_equal(first, second)
    with pytest.raises(UserError, match="no display"):
        autoatria.view(tmp_path / "a.nii")
    with pytest.raises(UserError, match="Pick one with case="):
        autoatria.view(tmp_path, tmp_path / "c.png")


def test_view_finds_the_scan_of_a_prediction(phantoms, trained, tmp_path, capsys):
    autoatria.predict(phantoms / "scans", tmp_path, trained)
    autoatria.view(tmp_path, tmp_path / "a.png", case="p11")
    assert "No scan is known" not in capsys.readouterr().out
    assert np.median(np.asarray(Image.open(tmp_path / "a.png"))[:, :480]) > 30


def test_view_draws_a_fibrosis_map_beside_its_colour_bar(tmp_path):
    mask, image, grid = ball_with_bright_back()
    save(tmp_path / "a.nii", mask, grid)
    with pytest.raises(UserError, match="needs the scan"):
        autoatria.view(tmp_path / "a.nii", tmp_path / "a.png", fibrosis=True)
    autoatria.view(tmp_path / "a.nii", tmp_path / "a.png", save(tmp_path / "s.nii", image, grid), fibrosis="force")
    picture = np.asarray(Image.open(tmp_path / "a.png")).astype(int)
    red, _, blue = picture[:, 1440:1920].transpose(2, 0, 1)
    assert (red[150, 240] > 2 * blue[150, 240], blue[340, 240] > red[340, 240]) == (True, True)
    bar = picture[120:360, 1936]
    assert (tuple(bar[0]), tuple(bar[-1])) == (RATIO_SCALE[1.5], RATIO_SCALE[0.6])


def ball_with_bright_back():
    """The wall of its upper half is 1.6 times as bright as its blood pool, and that of its lower half 0.7 times."""
    grid = Grid.of((50, 50, 50), (1, 1, 1), np.eye(3))
    offsets = np.indices(grid.shape) - 24.5
    mask = (np.linalg.norm(offsets, axis=0) < 16).astype(np.uint8)
    return mask, np.where(mask, 100, np.where(offsets[2] > 0, 160, 70)).astype(np.int16), grid


def unpacked_rows(text):
    low, high = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(2, -1).astype(np.uint16)
    return np.cumsum(low + 256 * high, dtype=np.uint16).reshape(3, -1).T


@settings(max_examples=5)
@given(grids(shape=(120, 110, 100), spacing=(0.4, 1.2)))
def test_a_scene_of_noise_keeps_within_its_size_with_the_masks_volume_and_an_outward_surface(grid):
    offsets = (np.indices(grid.shape).T - np.divide(grid.shape, 2)).T
    mask = (np.linalg.norm(offsets, axis=0) < 40).astype(np.uint8)
    scan = Scan.of([np.random.default_rng(0).random(grid.shape, np.float32)], grid)
    result = describe(Result.of_mask(scan, {"ball": (1,)}, scan.turn.apply(mask)), DescribeSettings(frame="ras"))
    script = scene_script(result)
    assert len(script) < 400_000
    scene = json.loads(script[script.index(b"{") : -2])
    voxels = zlib.decompress(base64.b64decode(scene["structures"])).count(1)
    assert voxels * np.prod(scene["spacing"]) / 1000 == pytest.approx(result.volume_ml(), rel=0.01)
    points, triangles = (unpacked_rows(scene["surfaces"][0][key]) for key in ("points", "triangles"))
    span_mm = np.ptp(result.meshes["ball"].points, axis=0).max()
    volume = Surface(points * (span_mm / 1000), triangles).volume_and_centroid()[0]
    assert volume / 1000 == pytest.approx(result.volume_ml(), rel=0.01)


def test_the_terminal_sums_up_many_flagged_cases_in_a_few_lines(tmp_path, capsys):
    for number in range(12):
        save(tmp_path / f"in/c{number:02}.nii", box_mask())
    autoatria.mesh(tmp_path / "in", tmp_path / "out", labels="first:1,second:2")
    lines = [line for line in capsys.readouterr().out.splitlines() if not line.startswith("Cases:")]
    assert lines[0].startswith("Warning: c00, c01, c02 and 9 more: The mask holds no second")
    assert (len(lines), lines[1].startswith("12 done, 12 of them to check, 0 failed.")) == (2, True)
