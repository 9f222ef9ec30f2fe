"""The record of one case in an output folder."""

import re
from pathlib import Path
from typing import Any

from autoatria.flags import Flag
from autoatria.outputs.trail import Trail
from autoatria.ownership import Claim
from autoatria.result import Summary

UNFINISHED = "Not finished: run the same command again."


class Entry(Claim):
    case: str
    trail: Trail
    input_digest: str = ""
    # Of everything besides the input that shapes the result.
    job_digest: str = ""
    summary: Summary = Summary()
    failure: str | None = None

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
