"""`mesh`."""

from dataclasses import asdict
from pathlib import Path

from autoatria.datasets.case import Case
from autoatria.datasets.loading import Loaded, load_lone_mask
from autoatria.jobs.batch import Job, Outcome, run_batch
from autoatria.jobs.describe import corrected_copies, describe_mask
from autoatria.jobs.ledger import Findings, Writers
from autoatria.jobs.masks import MaskSettings, find_labelled, lenient_labelling, structures_in
from autoatria.storage import digest


class MeshSettings(MaskSettings):
    overwrite: bool = False


def mesh_folder(source: Path, output: Path, settings: MeshSettings) -> Outcome:
    found = find_labelled(source)
    labelling = lenient_labelling(found, settings.labels)

    def describe(case: Case, loaded: Loaded) -> tuple[Findings, Writers]:
        (mask,) = loaded.channels
        findings, meshes = describe_mask(case.name, mask, loaded, structures_in(labelling, mask))
        absent = [name for name, measures in findings.measures.items() if not measures.volume_ml]
        if absent or not findings.measures:
            flag = f"The mask holds no {', '.join(absent) or 'structure'}, so there is no mesh: check labels=."
            findings = findings.replace(flags=[*findings.flags, flag])
        return findings, {**meshes, **corrected_copies(case.name, {"mask": mask}, loaded)}

    job = Job(
        digest=digest("mesh", asdict(labelling), settings.replace(overwrite=False)),
        read=lambda case: load_lone_mask(case, settings, labelling),
        compute=lambda loaded: loaded,
        describe=describe,
    )
    return run_batch(job, found, source, output, settings.overwrite)
