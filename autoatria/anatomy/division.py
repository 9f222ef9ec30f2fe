"""Dividing each atrium's voxels into its body, veins and appendage."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from autoatria.anatomy.limbs import Limb, find_limbs
from autoatria.anatomy.naming import Unsure, named
from autoatria.anatomy.outline import Outline, outline_of
from autoatria.anatomy.structures import atria_in, voxels_of
from autoatria.flags import Flag
from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.morphology import pieces
from autoatria.geometry.values import values_in
from autoatria.parts import PARTS_OF, VENAE_CAVAE, Part
from autoatria.result import Result

# The wall within this many edges of an ostium is divided by the ostium's plane.
_NEAR_OSTIUM = 4


def with_parts(result: Result) -> Result:
    """Fill in `parts`. Those that the result already has for an atrium are a user's, and stay as they are."""
    if not (atria := atria_in(result)):
        return result
    parts, remarks = np.zeros(result.labels.shape, np.uint8), []
    cavae = {part: inside for part in VENAE_CAVAE if (inside := voxels_of(result, part.name)) is not None}
    for name, atrium in atria.items():
        inside = result.labels == result.structures[name][0]
        if (box := Box.bounding(inside)) is None:
            continue
        inside, own = inside[box.slices], parts[box.slices]
        given = None if result.parts is None else result.parts[box.slices] * inside
        if given is not None and given.any():
            own[inside] = np.where(np.isin(given[inside], PARTS_OF[atrium]), given[inside], PARTS_OF[atrium][0])
            if stray := [str(value) for value in values_in(given) if value not in PARTS_OF[atrium]]:
                remarks.append(Flag.of("stray_parts", name, found=", ".join(stray)))
        elif atrium == "RA" and any(vein.any() for vein in cavae.values()):
            own[inside] = Part.RA_BODY
        else:
            try:
                found, has_stray_limb = divided(inside, result.grid.cropped(box.slices), atrium)
                own[inside] = found[inside]
                remarks += [Flag.of("stray_limb", name)] if has_stray_limb else []
            except Unsure as doubt:
                remarks.append(Flag.of("parts_unsure", name, cause=str(doubt)))
    for part, inside in cavae.items():
        parts[inside & (result.labels > 0)] = part
    return replace(result, parts=parts).with_remarks(*remarks)


def divided(inside: np.ndarray, grid: Grid, atrium: str) -> tuple[np.ndarray, bool]:
    """Give each voxel of an LA or RA its part, and tell whether a limb was left to the body. Or raise `Unsure`."""
    if (outline := outline_of(inside, grid)) is None:
        raise Unsure("it has no solid body")
    limbs, body = named(find_limbs(outline.wall), atrium), PARTS_OF[atrium][0]
    parts = np.zeros(inside.shape, np.uint8)
    parts[inside] = np.array([body, *(part for part, _ in limbs)])[_owners(inside, outline, [own for _, own in limbs])]
    return _tidied(parts, body), any(part == body for part, _ in limbs)


def _owners(inside: np.ndarray, outline: Outline, limbs: list[Limb]) -> np.ndarray:
    """Number each voxel by its limb, from 1: the one whose wall is nearest, if the voxel is beyond its ostium."""
    wall, voxels = outline.wall, np.nonzero(inside)
    cells = np.ravel_multi_index([own[axis] for own, axis in zip(outline.cells, voxels)], outline.solid.shape)
    # Most of the body is far from any limb, and the search for its nearest wall would be the slowest.
    is_open = ~outline.solid
    owners, is_near = np.zeros(len(wall.points), np.uint8), np.zeros(len(wall.points), bool)
    for number, limb in enumerate(limbs, 1):
        owners[patch := wall.filled(limb.patch)] = number
        is_near |= patch & wall.dilated(~patch, _NEAR_OSTIUM)
        indices = outline.grid.to_indices(wall.points[patch])
        low, high = indices.min(axis=0).astype(int), indices.max(axis=0).astype(int)
        is_open[Box(np.maximum(low - 1, 0), high + 3).slices] = True
    asked = np.flatnonzero(is_open.ravel() & (np.bincount(cells, minlength=is_open.size) > 0))
    places = outline.grid.to_patient(np.column_stack(np.unravel_index(asked, is_open.shape)))
    nearest = np.full(is_open.size, np.argmin(owners))
    nearest[asked] = KDTree(wall.points, balanced_tree=False).query(places)[1]
    found = owners[nearest][cells]
    unsettled = np.flatnonzero(is_near[nearest][cells])
    places = outline.mask_grid.to_patient(np.column_stack([axis[unsettled] for axis in voxels]))
    for number, limb in enumerate(limbs, 1):
        found[unsettled[(found[unsettled] == number) & ((places - limb.centre) @ limb.axis < 0)]] = 0
    return found


def _tidied(parts: np.ndarray, body: Part) -> np.ndarray:
    """Give each scrap of the body that a limb has cut off to that limb."""
    numbered, sizes = pieces(parts == body, by_corners=False)
    scraps = np.argwhere((numbered > 0) & (numbered != sizes.argmax()))
    padded, heirs = np.pad(parts, 1), np.full(len(sizes), body, np.uint8)
    for step in (*np.eye(3, dtype=int), *-np.eye(3, dtype=int)):
        np.maximum.at(heirs, numbered[tuple(scraps.T)], padded[tuple((scraps + 1 + step).T)])
    parts[tuple(scraps.T)] = heirs[numbered[tuple(scraps.T)]]
    return parts
