"""The record of one case in an output folder."""

import re
from pathlib import Path
from typing import Any

from autoatria.flags import Flag
from autoatria.outputs.trail import Trail
from autoatria.ownership import RECORDS_FOLDER, Claim, Standing
from autoatria.result import Summary
from autoatria.storage import digest, digest_files

UNFINISHED = "Not finished: run the same command again."


class Entry(Claim):
    case: str
    trail: Trail
    input_digest: str = ""
    # Of everything besides the input that shapes the result.
    job_digest: str = ""
    summary: Summary = Summary()
    failure: str | None = None
    channels: int = 1
    # `mask` and `parts`, where those are the user's own.
    edited: list[str] = []
    # Of the voxels that were measured: each structure's, and the parts'. They tell an edit from a file saved again.
    mask_digests: dict[str, str] = {}
    parts_digest: str = ""
    # While files are moved into place, each is ours with its digest in `files` or with this one.
    arriving: dict[str, str | None] = {}

    @property
    def fingerprint(self) -> str:
        """It changes with the mask's voxels, its geometry and the user's parts, and with no other file or setting."""
        own_parts = self.parts_digest if "parts" in self.edited else ""
        # Formats 1 and 2 knew only their files.
        return digest(self.input_digest, self.mask_digests or self.files, own_parts, self.summary.corrected)

    def standing(self, folder: Path, name: str) -> Standing:
        standing, path = super().standing(folder, name), folder / name
        has_arrived = standing == "edited" and name in self.arriving and digest_files([path]) == self.arriving[name]
        return "ours" if has_arrived else standing

    @classmethod
    def migrated(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """Format 1 held the input's path, and its flags and correction only as sentences."""
        if version > 1:
            return content
        findings, source = content.pop("findings"), Path(content.pop("source"))
        stated = re.findall(r"spacing=(\S+) orientation=(\w+)", findings.pop("correction"))
        geometries = [{"spacing": spacing, "orientation": orientation} for spacing, orientation in stated]
        findings["corrected"] = dict(zip(("true", "header"), geometries)) or None
        findings["remarks"] = [Flag.of("other", sentence=sentence) for sentence in findings.pop("flags")]
        is_meshed = content["files"] and f"{content['case']}.nii.gz" not in content["files"]
        return content | {
            "command": "mesh" if is_meshed else "predict",
            "trail": Trail.to(source),
            "summary": findings,
            # The old message may name folders.
            "failure": content["failure"] and UNFINISHED,
        }


def entry_path(root: Path, case: str) -> Path:
    return root / RECORDS_FOLDER / f"case-{digest(case)}.json"


def load_entries(root: Path) -> dict[str, Entry]:
    return {entry.case: entry for entry in map(Entry.load, sorted((root / RECORDS_FOLDER).glob("case-*.json")))}
