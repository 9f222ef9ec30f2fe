"""Telling from a structure's name whether it is an atrium, or something that an atrium opens into."""

import re

import numpy as np

from autoatria.parts import PARTS_OF
from autoatria.result import Result

_FULL_NAMES = {
    "LA": ("left atrium", "left atrial"),
    "RA": ("right atrium", "right atrial"),
    "LV": ("left ventricle", "left ventricular"),
    "RV": ("right ventricle", "right ventricular"),
    "SVC": ("superior vena cava",),
    "IVC": ("inferior vena cava",),
}
_FILLERS = {"heart", "blood", "pool", "cavity", "chamber", "endo", "endocardium"}


def short_name(name: str) -> str | None:
    """Give the usual abbreviation of a chamber or a vena cava, however its name is written.

    >>> [short_name(name) for name in ("la", "LeftAtrium", "heart_atrium_right", "LA wall", "left appendage")]
    ['LA', 'LA', 'RA', None, None]
    """
    words = {*re.findall(r"[^\W_]+", name.casefold())} - _FILLERS
    for short, spellings in _FULL_NAMES.items():
        if any(words in ({*own.split()}, {own.replace(" ", "")}) for own in (short.lower(), *spellings)):
            return short
    return None


def atria_in(result: Result) -> dict[str, str]:
    """Give LA or RA for each structure that is an atrium."""
    return {name: str(short) for name in result.structures if (short := short_name(name)) in PARTS_OF}


def voxels_of(result: Result, short: str) -> np.ndarray | None:
    """Say where a structure lies in the result's box, even if it is left out of the mask. None if it is unknown."""
    own = (result.labels == values[0] for name, values in result.structures.items() if short_name(name) == short)
    dropped = (inside for name, inside in result.neighbours.items() if short_name(name) == short)
    return next(own, next(dropped, None))
