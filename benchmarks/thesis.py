"""The three experiments of Saiz Vivó's thesis. They share their models, and resume.

1: train N1 on the 2018 challenge.
2: train on a second set, from scratch (N2) and from N1 (N3).
3: score on a third set with no retraining.

python benchmarks/thesis.py SCRATCH 1 --la2018 FOLDER [--scale published]
python benchmarks/thesis.py SCRATCH 2 --la2018 FOLDER --second MM-WHS
python benchmarks/thesis.py SCRATCH 3 --la2018 FOLDER --second MM-WHS --third LASC

Task02_Heart can stand in for the second set or for the third. It is drawn from LASC, so never for both.
"""

import random
from pathlib import Path

from common import BASIC_RECIPE, link, save
from papers import SMOKE_PLAN, SMOKE_TRAINING, arguments, dice, planned, scored

import autoatria
from autoatria import console
from autoatria.datasets.labels import Labelling
from autoatria.datasets.layouts import find_dataset
from autoatria.io.files import stem, volume_suffix
from autoatria.models.folder import ModelFolder

PAPER = {
    1: {"N1": 0.9155},
    2: {"N2 LA": 0.8729, "N2 RA": 0.8942, "N3 LA": 0.8813, "N3 RA": 0.9160},
    3: {"N1": 0.7773, "N2 LA": 0.8230, "N3 LA": 0.8515},
}
JIA = {"planner": "jia2018"}, {"trainer": "jia2018"}
SETTINGS = {
    "published": JIA,
    "reduced": ({}, BASIC_RECIPE),
    "smoke": (JIA[0] | SMOKE_PLAN, JIA[1] | SMOKE_TRAINING),
}
TRAINING_SCANS = {"published": 16, "reduced": 4, "smoke": 2}
REDUCED_BUDGETS = {"N1": "20m", "N2": "2m", "N3": "2m", "N3 in a quarter of the time": "30s"}


class Thesis:
    def __init__(self, options):
        self.options, self.scratch = options, options.scratch
        self.planning, self.training = SETTINGS[options.scale]

    def train(self, name, work, **settings):
        budget = {"budget": REDUCED_BUDGETS[name]} if self.options.scale == "reduced" else {}
        return autoatria.train("cascade", work.root, **self.training, **budget, **settings)

    def first_model(self) -> Path:
        if not self.options.n1:
            self.train("N1", planned(self.options.la2018, self.scratch / "N1", **self.planning), fold=0)
        return self.options.n1 or self.scratch / "N1"

    def second_models(self):
        """A model for each atrium and each start, as (name, folder, labels, names of the test scans)."""
        dataset = find_dataset(self.options.second)
        groups = planned(self.options.second, self.scratch / "second").load().splits.groups
        singles = [group[0] for group in groups if len(group) == 1]
        chosen = random.Random(0).sample(singles, TRAINING_SCANS[self.options.scale])
        for case in dataset.cases:
            for folder, file in (("images", case.channels[0]), ("labels", case.masks[0].path)) * (case.name in chosen):
                link(file, self.scratch / "chosen" / folder / (stem(file) + volume_suffix(file)))
        tested = [case.name for case in dataset.cases if case.name not in chosen]
        starts = [name for name in REDUCED_BUDGETS if name != "N1"][: 3 if self.options.scale == "reduced" else 2]
        for structure, values in Labelling.of(dataset, None).structures.items():
            structure = "LA" if structure == "left atrium" else structure
            for start in starts:
                name = f"{start} {structure}"
                work = planned(
                    self.scratch / "chosen", self.scratch / name, labels={structure: values}, **self.planning
                )
                self.train(start, work, fold="all", **({} if start == "N2" else {"from": self.first_model()}))
                yield name, work.root, values, tested

    def score(self, model, dataset, values, names=None):
        """As a user would run it, and with the reference placing the crop."""
        folder = ModelFolder.find(model)
        ((name, (label, *_)),) = folder.load_manifest().plan.labels.items()
        scans = planned(dataset, self.scratch / f"test_{dataset.name}_{label}", labels={name: (label, *values)})
        names = names or [case.name for case in scans.load().fingerprint.cases]
        results = {given: scored(model, folder.ensemble()[0], scans, names, given) for given in (False, True)}
        return {"cascade": dice(results[False]), "crop_given": dice(results[True])}

    def experiment(self, number):
        options = self.options
        if number == 1:
            test = planned(options.la2018, self.scratch / f"test_{options.la2018.name}_255").load().splits.folds[0].val
            yield "N1", self.score(self.first_model(), options.la2018, (255,), test)
        elif number == 2:
            for name, model, values, tested in self.second_models():
                yield name, self.score(model, options.second, values, tested)
        else:
            values = next(iter(Labelling.of(find_dataset(options.third), None).structures.values()))
            yield "N1", self.score(self.first_model(), options.third, values)
            for name, model, *_ in self.second_models() if options.second else ():
                if name in PAPER[3]:
                    yield name, self.score(model, options.third, values)


def main(argv=None):
    parser = arguments(__doc__)
    parser.add_argument("experiment", type=int, choices=PAPER)
    parser.add_argument("--la2018", type=Path, required=True)
    parser.add_argument("--second", type=Path)
    parser.add_argument("--third", type=Path)
    parser.add_argument("--n1", type=Path, help="a work folder whose fold 0 is already trained on --la2018")
    options = parser.parse_args(argv)
    if not {1: True, 2: options.second, 3: options.third}[options.experiment]:
        parser.error("experiment 2 needs --second, and experiment 3 needs --third")
    results = {}
    for name, result in Thesis(options).experiment(options.experiment):
        results[name] = result
        sets = {key: path.name for key in ("second", "third") if (path := getattr(options, key))}
        save(f"thesis_{options.experiment}_{options.scale}", {**sets, "models": results})
    rows = [
        (name, own["cascade"]["mean"], own["crop_given"]["mean"], PAPER[options.experiment].get(name, "-"))
        for name, own in results.items()
    ]
    console.show_table("Dice:", ("", "here", "here, crop given", "thesis, on its own scans"), rows)


if __name__ == "__main__":
    main()
