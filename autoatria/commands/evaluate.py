"""The `evaluate` command."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from autoatria import console
from autoatria.datasets.case import Case, Dataset
from autoatria.datasets.labels import Labelling, LabelText, parse_labels
from autoatria.datasets.layouts.plain import pairing_key
from autoatria.errors import UserError, condensed, raise_together, without_folders
from autoatria.evaluation.comparison import Compared, Comparer, Pair, mask_values
from autoatria.evaluation.pairing import NAME_THE_VALUES, Pairing, Side, gives_values, pair_cases, pair_structures
from autoatria.outputs.existing_masks import ExistingMasks
from autoatria.outputs.overview import model_facts
from autoatria.outputs.training_scans import training_scans
from autoatria.ownership import holds_cases, refuse_foreign, writing
from autoatria.reporting.score_page import write_score_page
from autoatria.reporting.tables import SCORE_FILES, show_scores, write_scores
from autoatria.score import Score, counted
from autoatria.settings import AnyCase, WorkerSettings
from autoatria.step_settings import LabelSettings
from autoatria.workers import Lost, Workers, worker_count


class EvaluateSettings(LabelSettings, WorkerSettings):
    # Names the references' values, where their own files don't or do so differently.
    reference_labels: LabelText | None = None
    # What a reference with no prediction is: a failure, a miss that scores 0, or no matter.
    missing: Annotated[Literal["fail", "miss", "skip"], AnyCase] = "fail"
    overwrite: bool = False


@dataclass
class Evaluation:
    """An evaluation has the scores of every case and structure, and why any other case could not be scored."""

    scores: list[Score] = field(default_factory=list)
    # The case and structure wherever neither mask has it. These have no score.
    absent: list[tuple[str, str]] = field(default_factory=list)
    failures: list[UserError] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        return 1 if self.failures else 0


def evaluate_folder(
    predicted_path: Path, reference_path: Path, output: Path, settings: EvaluateSettings, workers: Workers
) -> Evaluation:
    # A folder of predictions has a report of its own.
    page = output / ("evaluation.html" if holds_cases(output) else "report.html")
    files = [*SCORE_FILES, page.name]
    refuse_foreign(output, "evaluate", [] if settings.overwrite else files, "output folder")
    predicted, references = ExistingMasks.find(predicted_path), ExistingMasks.find(reference_path)
    failures = [*predicted.dataset.problems, *references.dataset.problems]
    are_two_files = predicted_path.is_file() and reference_path.is_file() and len(references.dataset.cases) == 1
    pairs = _pairs(predicted, references, are_two_files, settings, failures)

    ours = _side(predicted.dataset, [pair.prediction for pair in pairs if pair.prediction], None, settings, workers)
    theirs = _side(references.dataset, [pair.reference for pair in pairs], settings.reference_labels, settings, workers)
    pairing = pair_structures(ours[0], theirs[0], settings.labels)
    for note in (*references.dataset.notes, *pairing.notes):
        console.say(note)

    with TemporaryDirectory() as pictures:
        comparer = Comparer(pairing, (ours[1], theirs[1]), settings, Path(pictures))
        compared = _compare(comparer, pairs, settings, workers, failures)
        if not (scores := [score for own in compared for score in own.scores]):
            raise_together(predicted_path, failures)
            raise UserError(predicted_path, "every mask on both sides is empty", "Check the masks, and labels=.")
        _check_values_agree(pairing, sum((own.overlaps for own in compared), Counter()))
        unscored = _unscored(failures, [*predicted.dataset.cases, *references.dataset.cases])
        facts = [*model_facts(predicted.ledger.entries.values()), *pairing.notes, *unscored]
        with writing(output, "evaluate", files):
            write_score_page(page, "Evaluation", facts, scores, Path(pictures), {})
            write_scores(output, scores)
    show_scores(f"Scores (each case is in {output / SCORE_FILES[0]} and {page.name}):", {"mean": scores})
    for failure in condensed(failures):
        console.say(f"Failed: {failure}")
    return Evaluation(counted(scores), [(own.case, own.structure) for own in scores if own.is_absent], failures)


def _pairs(
    predicted: ExistingMasks,
    references: ExistingMasks,
    are_two_files: bool,
    settings: EvaluateSettings,
    failures: list[UserError],
) -> list[Pair]:
    """List what is to be scored. A case on which `predict` failed is a miss, whatever mask an earlier run left."""
    ours, theirs, ledger = predicted.dataset.cases, references.dataset.cases, predicted.ledger
    found = [(theirs[0], ours[0])] if are_two_files else pair_cases(ours, theirs)
    if not any(prediction for _, prediction in found):
        raise UserError(ledger.root, "no mask here has the name of a reference", "Name them alike.")
    if unpaired := {case.name for case in ours} - {prediction.name for _, prediction in found if prediction}:
        console.warn(f"These have no reference, so they are not scored: {', '.join(sorted(unpaired))}.")
    failed = {pairing_key(name) for name, entry in ledger.entries.items() if entry.failure}
    sketches = {
        model: training_scans(ledger.root, model) for model in {e.summary.model for e in ledger.entries.values()}
    }
    pairs = []
    for reference, prediction in found:
        reference = replace(reference, model_drawn=references.how_drawn(reference.name))
        entry = ledger.entry_of_mask(prediction.name) if prediction else None
        known = references.ledger.correction_of_mask(reference.name), entry.summary.corrected if entry else None
        recorded = [correction for correction in known if correction]
        if prediction and entry and entry.failure and entry.case == prediction.name:
            pairs.append(Pair(reference, None, recorded, []))
        elif prediction or settings.missing == "miss" or pairing_key(reference.name) in failed:
            pairs.append(Pair(reference, prediction, recorded, sketches[entry.summary.model] if entry else []))
        elif settings.missing == "fail":
            remedy = "Set missing=miss to score it as 0, or missing=skip to leave it out."
            failures.append(UserError(reference.masks[-1].path, "it has no prediction, so it is not scored", remedy))
    return pairs


def _side(
    dataset: Dataset, cases: Sequence[Case], renaming: str | None, settings: EvaluateSettings, workers: Workers
) -> tuple[Side, dict[str, int]]:
    """Give one side's structures, and the values of its Slicer segments. Masks are read only if nothing names them."""
    names, segments = Labelling.known_in(dataset)
    if renaming:
        names = parse_labels(renaming, names)
    if names or gives_values(settings.labels):
        usual = names if renaming else {name: names[name] for name in dataset.default_labels or names}
        return Side(names, usual), segments
    count = worker_count(settings.workers, len(cases))
    answers = workers.map(partial(mask_values, settings.volume), cases, count, settings.timeout)
    # A mask that can't be read is reported when it is scored.
    return Side.of_values(sorted({value for _, own in answers if not isinstance(own, Lost) for value in own})), segments


def _compare(
    comparer: Comparer, pairs: list[Pair], settings: EvaluateSettings, workers: Workers, failures: list[UserError]
) -> list[Compared]:
    answers = workers.map(comparer, pairs, worker_count(settings.workers, len(pairs)), settings.timeout)
    compared = []
    for pair, own in zip(pairs, console.collected("Scoring", answers, [pair.reference.name for pair in pairs])):
        if isinstance(own, Lost):
            failures.append(own.error(pair.reference.masks[-1].path))
            continue
        compared.append(own)
        if own.warning:
            console.warn(own.warning)
    return compared


def _unscored(failures: Sequence[UserError], cases: Sequence[Case]) -> list[str]:
    """Give a line for each failure, without the folders that its files lie in."""
    paths = [file for case in cases for file in case.known_files] if failures else []
    paths += [failure.subject for failure in failures if isinstance(failure.subject, Path)]
    # Only the folders count, so one path stands for all in its own. Otherwise each line would go through every file.
    one_a_folder = [*{path.parent: path for path in paths}.values()]
    return [without_folders(f"Not scored: {failure}", one_a_folder) for failure in failures]


def _check_values_agree(pairing: Pairing, overlaps: Counter[tuple[str, int]]) -> None:
    """Refuse a pairing by value if most of a predicted structure lies on another value of the references."""
    for (name, value), voxels in overlaps.items():
        total = sum(count for (own, _), count in overlaps.items() if own == name)
        if value and value not in pairing.reference[name] and voxels > total / 2:
            ours = "+".join(map(str, pairing.predicted[name]))
            cause = f"the predictions' value {ours} lies mostly on the references' value {value}"
            raise UserError("labels", f"{cause}, so the two sides number their structures differently", NAME_THE_VALUES)
