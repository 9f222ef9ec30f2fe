"""The `download` command."""

import hashlib
import re
import shutil
import tarfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

from autoatria import console
from autoatria.errors import UserError
from autoatria.storage import locked

_CHUNK_BYTES = 1 << 20
_TIMEOUT_S = 60
# Nothing else is unpacked: no link, no hidden file, and no name that could lead outside the folder.
_MEMBER = r"(\./)?{}/((\w+/)?\w[\w.-]*)"


@dataclass(frozen=True)
class PublicSet:
    folder: str
    url: str
    md5: str
    # Anything longer is not the archive, and must not fill the disk.
    max_bytes: int
    credit: str


PUBLIC_SETS = {
    "heart": PublicSet(
        "Task02_Heart",
        "https://msd-for-monai.s3-us-west-2.amazonaws.com/Task02_Heart.tar",
        "06ee59366e1e5124267b774dbd654057",
        max_bytes=2 * 10**9,
        credit="Medical Segmentation Decathlon and King's College London, under CC BY-SA 4.0",
    )
}


def download_set(name: str, output: Path) -> Path:
    """The dataset's folder appears only once it is whole."""
    if (public := PUBLIC_SETS.get(name.lower())) is None:
        raise UserError(name, "there is no such dataset to download", f"Use {', '.join(PUBLIC_SETS)}.")
    folder, partial = output / public.folder, output / f".partial.{public.folder}"
    busy = UserError(folder, "another command is downloading it", "Wait for that to end.")
    if folder.exists():
        raise UserError(folder, "it exists", "Use it as it is, or give another folder with -o.")
    with locked(partial / "lock", busy):
        try:
            console.say(f"Downloading {public.url}")
            _fetch(public, partial / "archive.tar")
            _unpack(partial / "archive.tar", public.folder, partial / public.folder)
            (partial / public.folder).rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    console.say(f"The scans are in {folder}. They are from the {public.credit}.")
    return folder


def _fetch(public: PublicSet, archive: Path) -> None:
    md5 = hashlib.md5(usedforsecurity=False)
    try:
        with (
            urlopen(public.url, timeout=_TIMEOUT_S) as response,
            archive.open("wb") as file,
            console.progress("Downloading") as report,
        ):
            size = response.length or public.max_bytes
            while file.tell() <= public.max_bytes and (chunk := response.read(_CHUNK_BYTES)):
                file.write(chunk)
                md5.update(chunk)
                report(file.tell() / size, f"{file.tell() / 1e6:.0f} MB")
    except (URLError, HTTPException, ConnectionError, TimeoutError) as error:
        remedy = "Check the connection and run the same command, or fetch and unpack the file yourself."
        raise UserError(public.url, f"it could not be downloaded ({error})", remedy) from error
    if md5.hexdigest() != public.md5:
        cause = f"the download is cut off or altered: its MD5 is {md5.hexdigest()}, not {public.md5}"
        raise UserError(public.url, cause, "Run the same command again.")


def _unpack(archive: Path, top: str, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with tarfile.open(archive) as packed:
        for member in packed:
            match = re.fullmatch(_MEMBER.format(top), member.name)
            if match and member.isfile() and (content := packed.extractfile(member)):
                (folder / match[2]).parent.mkdir(parents=True, exist_ok=True)
                with (folder / match[2]).open("wb") as file:
                    shutil.copyfileobj(content, file)
