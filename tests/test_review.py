"""The report and the review command, in headless Chromium and against a server that each test starts itself."""

import base64
import http.client
import io
import json
import shutil
import signal
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from browser import CHROMIUM, LAPTOP, chromium, reviewing
from helpers import box_mask, command, load, posix_only, rows, save
from PIL import Image
from test_edits import edit, shaved
from test_reports import ball_with_bright_back

from autoatria import api
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.outputs import overview
from autoatria.outputs.entry import entry_path, load_entries
from autoatria.outputs.places import scene_name
from autoatria.outputs.server import review_app
from autoatria.planning.work import WorkFolder
from autoatria.reporting.colours import colour_of

HOSTILE_NAME = "=a+b & <img src=x onerror=alert(1)> \"'{{7+7}} %41#?ü" if sys.platform != "win32" else "=a+b & '%41#ü"
HOSTILE_COMMENT = '=1+1,"</script><script>alert(1)</script>" <!-- ü'


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with chromium() as own:
        yield own


@pytest.fixture
def page(browser):
    """A page on which no script fails, no dialog opens and nothing is fetched from another machine."""
    context, faults = browser.new_context(viewport=LAPTOP), []
    own = context.new_page()
    own.on("pageerror", faults.append)
    own.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    own.on("request", lambda sent: urlsplit(sent.url).hostname in (None, "127.0.0.1") or faults.append(sent.url))
    yield own
    context.close()
    assert faults == []


@pytest.fixture
def meshed(tmp_path):
    for name in "ab":
        save(tmp_path / f"in/{name}.nii", box_mask())
    api.mesh(tmp_path / "in", tmp_path / "out")
    return tmp_path / "out"


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def opened(page):
    """Wait until the case that the page names has been drawn, and give its name."""
    page.locator("#viewer").wait_for()
    name = page.locator("#name").text_content()
    page.wait_for_selector(f"#viewer[data-drawn={json.dumps(name, ensure_ascii=False)}]")
    return name


def listed(page):
    return page.locator("#listing tbody a").all_text_contents()


def pane(page, number):
    script = "own => own.toDataURL()"
    content = base64.b64decode(page.locator("#panes canvas").nth(number).evaluate(script).partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).astype(int)


def centre_of(pixels, colour):
    """Give the mean row and column of the pixels that have a colour's hue, however they are shaded."""
    lengths = np.linalg.norm(pixels, axis=2)
    places = np.argwhere((pixels @ colour > 0.995 * lengths * np.linalg.norm(colour)) & (lengths > 60))
    return places.mean(axis=0) if len(places) > 20 else None


def decisions(out):
    return {row["case"].removeprefix("'"): (row["review"], row["comment"]) for row in rows(out / "results.csv")}


def test_the_loop_by_keyboard_with_a_hostile_name_and_comment(page, phantoms, trained, tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "out"
    scans.mkdir()
    shutil.copy(phantoms / "scans/p10.nii.gz", scans / f"{HOSTILE_NAME}.nii.gz")
    shutil.copy(phantoms / "scans/p11.nii.gz", scans / "plain.nii.gz")
    (scans / "spoiled.nii").touch()
    api.predict(scans, out, trained)
    with reviewing(out) as (address, _):
        page.goto(address)
        assert listed(page)[0] == "spoiled"
        page.get_by_role("button", name="case", exact=True).press("Enter")
        assert listed(page) == [HOSTILE_NAME, "plain", "spoiled"]
        page.get_by_role("searchbox").press("Enter")
        assert opened(page) == HOSTILE_NAME
        keys(page, "c")
        page.keyboard.type(HOSTILE_COMMENT)
        keys(page, "Enter", "r")
        assert opened(page) == "plain"
        keys(page, "a")
        assert (opened(page), page.locator("#accept").is_disabled()) == ("spoiled", True)
        page.get_by_text("2 of 2 decided. Saved.").wait_for()
    # The server has been killed.
    saved = {HOSTILE_NAME: ("rejected", f"'{HOSTILE_COMMENT}"), "plain": ("accepted", ""), "spoiled": ("", "")}
    assert decisions(out) == saved
    keys(page, "ArrowLeft")
    assert opened(page) == "plain"
    keys(page, "u")
    page.get_by_text("The decision on plain was not saved").wait_for()
    assert page.locator("#accept").get_attribute("aria-pressed") == "true"

    page.goto((out / "report.html").as_uri())
    assert HOSTILE_COMMENT in page.locator("#listing td").all_text_contents()
    page.get_by_role("link", name=HOSTILE_NAME, exact=True).click()
    assert (opened(page), page.locator("#decision").is_visible(), page.locator("img").count()) == (
        HOSTILE_NAME,
        False,
        0,
    )

    with reviewing(out) as (again, _):
        assert urlsplit(again).path != urlsplit(address).path
        page.goto(again + page.evaluate("location.hash"))
        assert (opened(page), page.locator("#comment").input_value()) == (HOSTILE_NAME, HOSTILE_COMMENT)
        voxels = edit(out / f"{HOSTILE_NAME}.nii.gz", shaved)
        keys(page, "a")
        page.get_by_text("its mask is no longer the one that is shown").wait_for()
        assert api.predict(scans, out, trained).lapsed == [HOSTILE_NAME]
        assert decisions(out) == saved | {HOSTILE_NAME: ("", "")}
        page.goto(again)
        keys(page, "Enter")
        assert opened(page) == HOSTILE_NAME
        assert "edited mask" in page.locator("#badges").text_content()
        assert f"it was rejected, with the comment “{HOSTILE_COMMENT}”" in page.locator("#findings").text_content()
        with page.expect_response("**/decisions"):
            keys(page, "a")
        assert decisions(out)[HOSTILE_NAME] == ("accepted", "")
    api.plan_and_preprocess(out, tmp_path / "work")
    cases = WorkFolder(tmp_path / "work").load().fingerprint.cases
    assert [(case.name, case.model_drawn) for case in cases] == [(HOSTILE_NAME, "edited"), ("plain", "accepted")]
    assert np.array_equal(load(out / f"{HOSTILE_NAME}.nii.gz"), voxels)


def test_planes_and_surface_show_the_patients_sides_and_answer_their_keys(page, tmp_path):
    grid = Grid.of((40, 40, 40), (2, 2, 2), axis_directions("RAI"))
    mask = np.zeros(grid.shape, np.uint8)
    # The second structure lies to the patient's left of the first, behind it and above it.
    mask[12:30, 12:30, 12:30], mask[6:12, 6:24, 6:24], mask[6:24, 6:12, 6:24] = 1, 2, 2
    save(tmp_path / "labels/a.nii", mask, grid)
    save(tmp_path / "images/a.nii", (np.indices(grid.shape)[2] * 5).astype(np.int16), grid)
    api.mesh(tmp_path, tmp_path / "out")
    page.goto((tmp_path / "out/report.html").as_uri() + "#a")
    opened(page)

    def second_from_first(number):
        first, second = (centre_of(pane(page, number), colour_of(index)) for index in (0, 1))
        return np.sign(second - first).tolist()

    down, up, left, right = 1, -1, -1, 1
    assert [second_from_first(number) for number in range(4)] == [[down, right], [up, right], [up, right], [up, left]]
    keys(page, *["Shift+ArrowRight"] * 12)
    assert second_from_first(3) == [up, right]
    keys(page, "o")
    axial, coronal = pane(page, 0), pane(page, 1)
    assert (centre_of(axial, colour_of(0)), coronal[60, 250, 0] < coronal[250, 250, 0]) == (None, True)
    keys(page, "1", "PageUp", "ArrowUp")
    assert pane(page, 0)[150, 250, 0] == pytest.approx(axial[150, 250, 0] - 6 * 225 / 39, abs=4)
    page.locator("#panes canvas").first.hover()
    for _ in range(6):
        page.mouse.wheel(0, 100)
    page.evaluate("new Promise(requestAnimationFrame)")
    assert np.array_equal(pane(page, 0), axial)


def test_a_fibrosis_map_is_drawn_with_its_colour_bar(page, tmp_path):
    mask, image, grid = ball_with_bright_back()
    save(tmp_path / "labels/a.nii", mask, grid)
    save(tmp_path / "images/a.nii", image, grid)
    api.mesh(tmp_path, tmp_path / "out", fibrosis="force")
    page.goto((tmp_path / "out/report.html").as_uri() + "#a")
    opened(page)
    red, _, blue = pane(page, 3)[:, 198].T
    assert (red[90] > 2 * blue[90], blue[250] > red[250]) == (True, True)
    assert page.locator("#legend .bar span").all_text_contents() == ["0.6", "1", "1.2", "1.32", "1.5"]
    keys(page, "m")
    assert centre_of(pane(page, 3), colour_of(0)) is not None


def test_the_cohort_comes_worst_first_and_sorts_filters_and_links_its_outliers(page, tmp_path):
    for number, slices in enumerate((3, 4, 4, 5, 4, 5, 11, 0)):
        mask = box_mask(0)
        mask[4:10, 3:9, 1:][..., :slices] = 1
        save(tmp_path / f"in/c{number}.nii", mask if slices else box_mask(9))
    api.mesh(tmp_path / "in", tmp_path / "out", labels="chamber:1")
    for entry in load_entries(tmp_path / "out").values():
        expected = {"chamber": 0.9 - int(entry.case[1]) % 3 / 10}
        entry.replace(summary=entry.summary.replace(expected_dice=expected)).save(
            entry_path(tmp_path / "out", entry.case)
        )
    overview.write_results(tmp_path / "out")
    page.goto((tmp_path / "out/report.html").as_uri())
    assert listed(page) == ["c7", "c6", "c2", "c5", "c1", "c4", "c0", "c3"]
    page.get_by_role("button", name="chamber volume").dblclick()
    assert listed(page)[:3] == ["c6", "c5", "c3"]
    page.get_by_label("Cases to list").select_option("To check")
    page.get_by_role("searchbox").fill("holds no")
    assert listed(page) == ["c7"]
    assert page.locator(".outliers a").all_text_contents() == ["c7 (0.0 mL)", "c6 (1.2 mL)"]
    page.locator("circle.outlier").last.click()
    assert opened(page) == "c6"
    page.go_back()
    page.locator("#cohort").wait_for()
    shutil.rmtree(tmp_path / "out/report")
    page.reload()
    page.locator(".outliers a").first.click()
    page.get_by_text("Keep this page beside the folder named report").wait_for()


def test_an_earlier_releases_folder_can_be_reviewed(page, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stored/output_2.zip", tmp_path)
    with reviewing(tmp_path / "out") as (address, _):
        page.goto(f"{address}#phantom")
        assert opened(page) == "phantom"
        assert page.locator("img").evaluate("own => own.decode().then(() => own.naturalWidth)") == 960
        with page.expect_response("**/decisions"):
            keys(page, "a")
    assert decisions(tmp_path / "out")["phantom"] == ("accepted", "")


@posix_only
def test_the_server_needs_its_token_and_host_and_serves_only_its_own_pictures(meshed, tmp_path):
    (tmp_path / "outside.js").write_text("private")
    (meshed / "report/link.js").symlink_to(tmp_path / "outside.js")
    with reviewing(meshed) as (address, process):
        place = urlsplit(address)

        def status(path, method="GET", body=None, **headers):
            connection = http.client.HTTPConnection(place.hostname, place.port)
            connection.request(method, path, body, {name.replace("_", "-"): own for name, own in headers.items()})
            with closing(connection):
                return connection.getresponse().status

        home, scene = place.path, scene_name("a")
        assert [own.laddr.ip for own in psutil.Process(process.pid).net_connections()] == ["127.0.0.1"]
        assert (status(home), status(home + scene), status(home, Host="localhost:9")) == (200, 200, 200)
        assert {status(path) for path in ("/", f"/{scene}", f"{home[:-2]}/", f"{home[:-1]}x/", "/%FF/")} == {403}
        assert {status(home, Host=host) for host in ("example.invalid", "localhost.example.invalid")} == {400}
        others = ("../outside.js", "report/../../outside.js", "report/..%2F..%2Foutside.js", "report/link.js")
        assert {
            status(home + name) for name in (*others, "results.csv", ".autoatria/results.json", "report/%00.js")
        } == {404}

        def post(path=f"{home}decisions", kind="application/json", **changes):
            decision = {"case": "a", "fingerprint": load_entries(meshed)["a"].fingerprint, "review": "accepted"}
            return status(path, "POST", json.dumps(decision | changes), Content_Type=kind)

        assert [post("/decisions"), post(kind="text/plain"), post(review="maybe"), post(comment="x" * 2001)] == [
            403,
            415,
            400,
            400,
        ]
        assert [post(case="../a"), post(fingerprint="")] == [409, 409]
        assert decisions(meshed) == {"a": ("", ""), "b": ("", "")}
        assert (post(comment="two\nlines"), decisions(meshed)["a"]) == (200, ("accepted", "two lines"))
        assert "Give another port" in command("review", meshed, f"port={place.port}").stderr
        process.send_signal(signal.SIGINT)
        assert "1 accepted, 0 rejected, 1 undecided." in process.stdout.read()
        assert process.wait() == 0


def test_a_decision_is_kept_while_a_spreadsheet_locks_the_table(meshed, monkeypatch):
    def locked_out(path, *_):
        raise PermissionError(13, "Permission denied", str(path))

    client = review_app(meshed, "token").test_client()
    decision = {"case": "b", "fingerprint": load_entries(meshed)["b"].fingerprint, "review": "rejected"}
    with monkeypatch.context() as patch:
        patch.setattr(overview, "write_csv", locked_out)
        answer = client.post("/token/decisions", json=decision).json
    assert (answer["saved"], "results.csv: Permission denied" in answer["problem"]) == (True, True)
    api.mesh(meshed.with_name("in"), meshed, formats="ply")
    assert decisions(meshed)["b"] == ("rejected", "")
