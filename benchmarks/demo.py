"""Time the demo, as `make demo` runs it once installed.

python benchmarks/demo.py SCRATCH
"""

import csv

from common import autoatria, paths, save

if __name__ == "__main__":
    scratch = paths(__doc__, "scratch").parse_args().scratch
    usage = autoatria("demo", "-o", scratch)
    with (scratch / "evaluation/summary.csv").open() as file:
        save("demo", {"process": usage, "dice": {row["structure"]: float(row["dice"]) for row in csv.DictReader(file)}})
