"""Atria made of an ellipsoid and tubes, whose parts and sizes are known exactly."""

from typing import NamedTuple

import numpy as np

from autoatria import pipeline
from autoatria.geometry.grid import Grid
from autoatria.parts import Part
from autoatria.result import Result
from autoatria.scans.scan import Scan
from autoatria.step_settings import DescribeSettings


class Tube(NamedTuple):
    """It runs from `start` along `direction`, and ends `length` mm beyond where a ball of 25 mm would."""

    part: Part
    direction: tuple
    radius: float
    length: float = 18
    start: tuple = (0, 0, 0)


RSPV, RIPV = Tube(Part.RSPV, (-0.9, -0.1, 0.45), 7), Tube(Part.RIPV, (-0.8, 0.55, -0.2), 6.5)
LSPV, LIPV = Tube(Part.LSPV, (0.45, 0.15, 0.9), 6.5), Tube(Part.LIPV, (0.7, 0.7, 0.1), 6)
APPENDAGE = Tube(Part.APPENDAGE, (0.7, -0.5, 0.5), 8, 14)
USUAL = (RSPV, RIPV, LSPV, LIPV, APPENDAGE)


def unit(vector):
    return np.divide(vector, np.linalg.norm(vector))


def places(grid):
    return grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))


def atrium(tubes=USUAL, radii=(25, 25, 25), spacing=(1.2, 1.2, 1.2), turn=None, body=Part.LA_BODY):
    """Give the true parts and their grid."""
    shape = tuple(int(112 / step) for step in spacing)
    grid = Grid.of(shape, spacing, np.eye(3), -np.multiply(shape, spacing) / 2 + 0.3)
    points, parts = places(grid) @ (np.eye(3) if turn is None else turn), np.zeros(shape, np.uint8)
    for tube in tubes:
        along = (points - tube.start) @ unit(tube.direction)
        is_near = ((points - tube.start) ** 2).sum(axis=-1) - along**2 < tube.radius**2
        parts[is_near & (along > 0) & (along < 25 + tube.length)] = tube.part
    parts[np.linalg.norm(points / radii, axis=-1) <= 1] = body
    return parts, grid


def described(mask, grid, structures=None, image=None, parts=None, **settings):
    """Without `structures`, all of the mask is one left atrium."""
    mask = (mask if structures else mask > 0).astype(np.uint8)
    result = Result.of_mask(Scan.of([mask if image is None else image], grid), structures or {"LA": (1,)}, mask)
    return pipeline.describe(result if parts is None else result.with_stored_parts(parts), DescribeSettings(**settings))


def codes(result):
    return [flag.code for flag in result.remarks]
