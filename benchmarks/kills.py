"""Kill planning and prediction at random moments, and compare each rerun with an undisturbed run.

python benchmarks/kills.py SCRATCH HEART MODEL
"""

import random
import shutil
import subprocess
import time

import psutil
from common import COMMAND, autoatria, link, paths, save

from autoatria.datasets.layouts import find_dataset
from autoatria.storage import digest_files

KILLS_EACH = 10


def contents(folder):
    return {str(path.relative_to(folder)): digest_files([path]) for path in folder.rglob("*") if path.is_file()}


def trial(arguments, target, chance):
    shutil.rmtree(target, ignore_errors=True)
    seconds = autoatria(*arguments, quiet=True).seconds
    expected, kills = contents(target), []
    while len(kills) < KILLS_EACH:
        shutil.rmtree(target)
        process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
        # Nothing is written while Python starts up.
        time.sleep(moment := chance.uniform(0.25, 1) * seconds)
        workers = psutil.Process(process.pid).children()
        process.kill()
        if process.wait() == 0:
            continue
        left_running = [own for own in psutil.wait_procs(workers, 0.5)[1] if own.status() != psutil.STATUS_ZOMBIE]
        # Hidden files are the run's own notes of what it was doing.
        left = {name: digest for name, digest in contents(target).items() if "/." not in f"/{name}"}
        corrupt = [name for name, digest in left.items() if expected.get(name, digest) != digest]
        autoatria(*arguments, quiet=True)
        kills.append(
            {
                "at_seconds": round(moment, 2),
                "files_left": len(left),
                "corrupt": corrupt,
                "workers": len(workers),
                "workers_left_running": len(left_running),
                "rerun_identical": contents(target) == expected,
            }
        )
    return {"files": len(expected), "kills": kills}


def main():
    options = paths(__doc__, "scratch", "heart", "model").parse_args()
    scratch, chance = options.scratch, random.Random(0)
    for case in find_dataset(options.heart).cases[:6]:
        link(case.channels[0], scratch / "in" / case.channels[0].name)
    result = {
        "plan": trial(["plan_and_preprocess", "-i", options.heart, "-w", scratch / "work"], scratch / "work", chance),
        "predict": trial(
            ["predict", "-i", scratch / "in", "-o", scratch / "out", "-m", options.model], scratch / "out", chance
        ),
    }
    save("kills", result)
    for kill in (kill for own in result.values() for kill in own["kills"]):
        assert kill["rerun_identical"] and not (kill["corrupt"] or kill["workers_left_running"])


if __name__ == "__main__":
    main()
