"""What a case's pictures cost, and how quickly the report of 500 cases opens and steps, in headless Chromium.

python benchmarks/report.py TASK02_HEART LA2018 SCRATCH [--model MODEL]

Four scans of each set are predicted with a fibrosis map. Their results then stand in turn for each of the 500 cases,
which all have files of their own and a decision.
"""

import shutil
import statistics
import time
from itertools import cycle

import psutil
from browser import LAPTOP, chromium, reviewing
from common import link, paths, save

import autoatria
from autoatria.datasets.layouts import find_dataset
from autoatria.outputs.decisions import Decision
from autoatria.outputs.entry import entry_path, load_entries
from autoatria.outputs.overview import write_results
from autoatria.outputs.places import mask_name, scene_name
from autoatria.outputs.writers import parts_name
from autoatria.reporting.scene import scene_script

SCANS_A_SET, CASES, OPENINGS, STEPS = 4, 500, 3, 20
# From the page's first request, or from a key, to the frame after the one that shows the result.
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
STEP = f"""async key => {{
    const viewer = document.getElementById("viewer"), start = performance.now();
    const drawn = new Promise(done => new MutationObserver(done).observe(viewer, {{attributeFilter: ["data-drawn"]}}));
    document.body.dispatchEvent(new KeyboardEvent("keydown", {{key, bubbles: true}}));
    await drawn;
    return await {PAINTED} - start;
}}"""


def spread(values):
    return {"median": round(statistics.median(values), 3), "most": round(max(values), 3)}


def picture_costs(scans, model):
    seconds, sizes = [], []
    for scan in scans:
        result = model.predict(scan)
        start = time.process_time()
        sizes.append(len(scene_script(result)) / 1000)
        seconds.append(time.process_time() - start)
    return {"cpu_seconds": spread(seconds), "kilobytes": spread(sizes)}


def multiplied(source, target):
    shutil.rmtree(target, ignore_errors=True)
    for number, entry in zip(range(CASES), cycle(load_entries(source).values())):
        case, files = f"case_{number:03}", {}
        for name_of in (mask_name, parts_name, scene_name):
            if name_of(entry.case) in entry.files:
                (target / name_of(case)).parent.mkdir(parents=True, exist_ok=True)
                (target / name_of(case)).hardlink_to(source / name_of(entry.case))
                files[name_of(case)] = entry.files[name_of(entry.case)]
        entry.replace(case=case, files=files).save(entry_path(target, case))
        Decision(case=case, fingerprint=entry.fingerprint, review="rejected").store(target)
    write_results(target)


def cpu_seconds():
    """Add up what the browser and the server have used so far."""
    return sum(sum(child.cpu_times()) for child in psutil.Process().children(recursive=True))


def page_times(browser, address, key):
    page, openings = browser.new_page(viewport=LAPTOP), []
    start = cpu_seconds()
    for _ in range(OPENINGS):
        page.goto("about:blank")
        page.goto(address)
        openings.append(page.evaluate(PAINTED) / 1000)
    times = {"open_seconds": spread(openings), "open_cpu_seconds": round((cpu_seconds() - start) / OPENINGS, 3)}
    assert page.locator("#listing tbody tr").count() == CASES
    times["first_case_seconds"] = round(page.evaluate(STEP, "Enter") / 1000, 3)
    start = cpu_seconds()
    # With no pause, so that loading the next case ahead has no time to help.
    times["next_case_seconds"] = spread([page.evaluate(STEP, key) / 1000 for _ in range(STEPS)])
    return page, times | {"next_case_cpu_seconds": round((cpu_seconds() - start) / STEPS, 3)}


def main():
    parser = paths(__doc__, "heart", "la2018", "scratch")
    parser.add_argument("--model", default="bundled")
    given = parser.parse_args()
    model, result = autoatria.load_model(given.model, fibrosis="force"), {"cases": CASES, "pictures": {}}
    for root in (given.heart, given.la2018):
        cases = find_dataset(root).cases[:SCANS_A_SET]
        result["pictures"][root.name] = picture_costs([case.first_file for case in cases], model)
        for case in cases:
            link(case.first_file, given.scratch / "scans" / case.name / case.first_file.name)
    autoatria.predict(given.scratch / "scans", given.scratch / "few", given.model, fibrosis="force")
    multiplied(given.scratch / "few", many := given.scratch / "many")
    result["page_kilobytes"] = (many / "report.html").stat().st_size // 1000
    with chromium() as browser:
        _, result["from_disk"] = page_times(browser, (many / "report.html").as_uri(), "ArrowRight")
        with reviewing(many) as (address, _):
            page, result["served_and_accepting"] = page_times(browser, address, "a")
            page.get_by_text("Saved.").wait_for(timeout=120_000)
            start = time.monotonic()
            with page.expect_response("**/decisions"):
                page.keyboard.press("a")
            result["decision_to_table_seconds"] = round(time.monotonic() - start, 3)
        result["chromium"] = browser.version
    print(result)
    save("report", result)


if __name__ == "__main__":
    main()
