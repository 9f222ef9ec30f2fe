"""Where the files that a user may correct or review lie in an output folder."""

from autoatria.outputs.writers import file_name
from autoatria.ownership import RECORDS_FOLDER
from autoatria.storage import digest


def mask_name(case: str) -> str:
    return f"{case}.nii.gz"


def true_mask_name(case: str) -> str:
    """A case whose header was corrected has a copy of its mask in the true geometry."""
    return f"corrected/{file_name(case)}_mask.nii.gz"


def unedited_name(case: str) -> str:
    return f"unedited/{case}.nii.gz"


def scene_name(case: str) -> str:
    return f"report/{digest(case)}.js"


def still_name(case: str) -> str:
    """Formats 1 and 2 had one fixed picture in place of a scene."""
    return f"{RECORDS_FOLDER}/case-{digest(case)}.jpg"
