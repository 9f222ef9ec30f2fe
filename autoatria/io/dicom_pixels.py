"""Decoding DICOM images, by pydicom's plug-ins."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from autoatria.errors import UserError
from autoatria.io.dicom_header import Slice, opened

# By a word in the name of a compression: the plug-in that decodes all of that kind.
_PLUG_INS = {"JPEG 2000": "pylibjpeg pylibjpeg-openjpeg", "JPEG": "pylibjpeg pylibjpeg-libjpeg"}
_UNCOMPRESSED = "Export it uncompressed."


def decoded(slices: Iterable[Slice]) -> Iterator[tuple[Slice, np.ndarray]]:
    """Yield each slice's rescaled values, indexed [column, row]. Each file is read once."""
    from pydicom.pixels import iter_pixels

    by_file: dict[Path, list[Slice]] = defaultdict(list)
    for piece in slices:
        by_file[piece.path].append(piece)
    for path, own in by_file.items():
        with opened(path, with_pixels=True) as tags, naming_plug_in(path, tags):
            frames = [*iter_pixels(tags, indices=[piece.frame for piece in own])]
            if [frame.shape[::-1] for frame in frames] != [piece.size for piece in own]:
                raise ValueError("its images are not of the size that its header states")
        for piece, frame in zip(own, frames):
            yield piece, frame.T * piece.rescale[0] + piece.rescale[1]


@contextmanager
def naming_plug_in(path: Path, tags: Any) -> Iterator[None]:
    """Keep a file from being called damaged where it is a decoder that is missing."""
    from pydicom.pixels import get_decoder

    syntax = tags.file_meta.TransferSyntaxUID
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise UserError(path, f"pydicom has no decoder for its format, {syntax.name}", _UNCOMPRESSED) from None
    try:
        yield
    except RuntimeError as error:
        # GDCM and Pillow each decline some bit depths, such as lossy JPEG's 12.
        is_declined = "not support" in str(error) and "pylibjpeg" not in decoder.available_plugins
        packages = next((own for word, own in _PLUG_INS.items() if word in syntax.name), None)
        if packages and (is_declined or not decoder.is_available):
            cause = f"the plug-in that decodes its format, {syntax.name} at {tags.BitsStored} bits, is not installed"
            raise UserError(path, cause, f"Install it: pip install {packages}") from error
        raise
