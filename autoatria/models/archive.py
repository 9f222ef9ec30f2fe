"""A model as one zip file."""

import re
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

from autoatria.errors import UserError, blaming_file
from autoatria.storage import atomic

# Nothing else is ever unpacked, so no name in an archive can lead outside the folder.
_NETWORK = "(locator|roi|wide_locator)"
_MEMBER = re.compile(
    rf"(model|quality)\.json|{_NETWORK}(_int8)?\.onnx|fold_(\d+|all)/({_NETWORK}\.safetensors|trained_on\.json)"
)
_MAX_BYTES = 2**34
GRAPHS_DESCRIPTION = "inputs.json"


def pack(members: Iterable[tuple[Path, bytes]], archive: Path) -> None:
    with atomic(archive) as partial, zipfile.ZipFile(partial, "w") as packed:
        for name, content in members:
            packed.writestr(zipfile.ZipInfo(name.as_posix()), content)


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a model's own files and no others. Reading a member compares it with its CRC."""
    remedy = "Copy it again, or make it with 'autoatria export'."
    with blaming_file(archive, "model archive", remedy), zipfile.ZipFile(archive) as packed:
        members = packed.infolist()
        if GRAPHS_DESCRIPTION in packed.namelist():
            raise UserError(archive, "it holds graphs for other programs", "Export the model without format=onnx.")
        if strange := [member.filename for member in members if not _MEMBER.fullmatch(member.filename)]:
            raise UserError(archive, f"it holds {strange[0]}, which is no part of a model", remedy)
        # Exports are not compressed, so one can't unpack to more than its own size.
        if sum(member.file_size for member in members) > min(archive.stat().st_size, _MAX_BYTES):
            raise UserError(archive, "it would unpack to more than an exported model does", remedy)
        if "model.json" not in packed.namelist():
            raise UserError(archive, "it holds no model", remedy)
        for member in members:
            (folder / member.filename).parent.mkdir(exist_ok=True)
            with packed.open(member) as source, (folder / member.filename).open("wb") as target:
                shutil.copyfileobj(source, target)
