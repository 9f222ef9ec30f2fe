import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import GRID, box_mask, noisy_image, save
from PIL import Image

import autoatria
from autoatria.errors import UserError
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.reporting.colours import COMPARISON, colour_of
from autoatria.reporting.pictures import comparison_picture
from autoatria.scans.scan import Scan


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


def test_the_report_is_self_contained_with_flagged_cases_first_and_names_as_text(phantoms, trained, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.nii.gz").write_bytes((phantoms / "scans/p10.nii.gz").read_bytes())
    (tmp_path / "in/z<iframe>{{1+1}}.nii").touch()
    autoatria.predict(tmp_path / "in", tmp_path / "out", trained)
    page = Page(tmp_path / "out/report.html")
    assert page.cases == ["z<iframe>{{1+1}}", "a"]
    assert "iframe" not in page.tags
    assert re.search(rf"Model: work \(fold 0, \w+\).*autoatria {autoatria.__version__}", page.text, re.DOTALL)
    (source,) = page.sources
    picture = Image.open(io.BytesIO(base64.b64decode(source.removeprefix("data:image/jpeg;base64,"))))
    assert all(pixels_of(picture, colour_of(index))[:, 720:].sum() > 200 for index in (0, 1))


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
