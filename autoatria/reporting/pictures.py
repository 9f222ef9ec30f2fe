"""A case at a glance: three slices and its surfaces. Drawn by the CPU, so no display is needed."""

import io
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from autoatria.geometry.box import Box
from autoatria.geometry.resample import to_unit
from autoatria.geometry.surface import Surface
from autoatria.parts import Colour
from autoatria.reporting.colours import (
    COMPARISON,
    RATIO_SCALE,
    RATIO_TITLE,
    colour_of,
    coloured_meshes,
    has_map,
    ratio_colours,
)
from autoatria.result import Result
from autoatria.scans.scan import Scan

_BACKGROUND = (20, 23, 28)
_SURROUNDINGS = 1.7
_BAR_PANEL = 80
# Axial, coronal and sagittal, as radiologists view them: the axis cut, the one across, the one down, and
# the letters at the left and the top.
_PLANES = ((2, 0, 1, "RA"), (1, 0, 2, "RS"), (0, 1, 2, "AS"))


def result_picture(result: Result, side: int) -> Image.Image:
    """Draw three slices and the surfaces, each `side` pixels square. A fibrosis map adds its colour bar."""
    colours = {own[0]: colour_of(index) for index, own in enumerate(result.structures.values())}
    mask = np.zeros(result.scan.shape, result.labels.dtype)
    mask[result.box.slices] = result.labels
    shown = coloured_meshes(result)
    panels = [*_slices(result.scan, mask, colours, side), _surfaces(shown, side, 0.4 if has_map(result) else 0.75)]
    return _side_by_side([*panels, _colour_bar(side)] if has_map(result) else panels)


def comparison_picture(scan: Scan, predicted: np.ndarray, reference: np.ndarray, side: int = 240) -> Image.Image:
    kinds = (reference > 0).astype(np.uint8)
    np.copyto(kinds, 2, where=predicted > 0)
    np.copyto(kinds, 3, where=(predicted > 0) & (predicted == reference))
    return _side_by_side(_slices(scan, kinds, dict(enumerate(COMPARISON.values(), 1)), side, outline=False))


def as_jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=80, subsampling=0)
    return content.getvalue()


def as_png(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "PNG")
    return content.getvalue()


def _slices(
    scan: Scan, mask: np.ndarray, colours: dict[int, Colour], side: int, outline: bool = True
) -> list[Image.Image]:
    """Cut through the mask's centre of mass, or through the middle of the scan if the mask is empty."""
    box = Box.bounding(mask)
    through = np.argwhere(mask[box.slices]).mean(axis=0) + box.low if box else np.divide(scan.shape, 2)
    width_mm = (scan.spacing * box.shape).max() * _SURROUNDINGS if box else np.inf
    width_mm = float(np.clip(width_mm, scan.size_mm.max() / 8, scan.size_mm.max()))
    centre = box.centre if box else through
    panels = []
    for cut, across, down, letters in _PLANES:
        half = width_mm / 2 / scan.spacing
        view = (
            centre[across] - half[across],
            centre[down] - half[down],
            centre[across] + half[across],
            centre[down] + half[down],
        )

        def framed(
            plane: np.ndarray, method: Image.Resampling, view: tuple = view, flip: bool = down == 2
        ) -> np.ndarray:
            image = Image.fromarray(np.ascontiguousarray(plane.T, np.float32))
            return np.asarray(image.transform((side, side), Image.Transform.EXTENT, view, method))[:: -1 if flip else 1]

        index = (slice(None),) * cut + (int(through[cut]),)
        plane = to_unit(scan.channels[0][index], scan.limits[0]) if scan.channels else np.zeros(mask[index].shape)
        grey = framed(plane, Image.Resampling.BILINEAR)
        grey = np.clip(grey / max(float(np.percentile(grey[::2, ::2], 99.5)), 1e-6), 0, 1) * 235
        pixels = np.dstack([grey.astype(np.uint8)] * 3)
        regions = framed(mask[index], Image.Resampling.NEAREST)
        is_border = (regions != np.roll(regions, 1, 0)) | (regions != np.roll(regions, -1, 0))
        is_border |= (regions != np.roll(regions, 1, 1)) | (regions != np.roll(regions, -1, 1))
        opacity = np.where(is_border, 1, 0.15) if outline else np.where(regions == 3, 0.35, 0.85)
        for label, colour in colours.items():
            inside = regions == label
            under = pixels[inside].astype(np.float32)
            pixels[inside] = under + (np.array(colour, np.float32) - under) * opacity[inside, None]
        panels.append(_lettered(Image.fromarray(pixels), letters))
    return panels


def _surfaces(shown: Sequence[tuple[Surface, np.ndarray]], side: int, shadow: float) -> Image.Image:
    """Draw from behind, farthest triangles first, at twice the size to smooth the edges."""
    image = Image.new("RGB", (2 * side, 2 * side), _BACKGROUND)
    if shown:
        # With each triangle's corners along the first axis, numpy averages them many times faster.
        corners = np.concatenate([surface.points[surface.triangles.T] for surface, _ in shown], axis=1)
        normals = np.concatenate([surface.normals[surface.triangles.T].mean(axis=0) for surface, _ in shown])
        colours = np.concatenate([own for _, own in shown])
        light = 1 - shadow * (1 - np.clip(normals @ (0.35, 0.83, 0.43), 0, 1))
        order = np.flatnonzero(normals[:, 1] > -0.2)
        order = order[np.argsort(corners[:, order, 1].sum(axis=0))]
        low, high = np.array([(axis.min(), axis.max()) for axis in (corners[..., 0], corners[..., 2])]).T
        flat = ((low + high) / 2 - corners[:, order, ::2]) * (1.75 * side / (high - low).max()) + side
        draw = ImageDraw.Draw(image)
        shades = (colours[order] * light[order, None]).astype(int).tolist()
        for triangle, shade in zip(flat.swapaxes(0, 1).reshape(-1, 6).tolist(), shades):
            draw.polygon(triangle, tuple(shade))
    return _lettered(image.reduce(2), "LS")


def _colour_bar(side: int) -> Image.Image:
    panel = Image.new("RGB", (_BAR_PANEL, side), _BACKGROUND)
    top, height, low, high = side // 4, side // 2, min(RATIO_SCALE), max(RATIO_SCALE)
    panel.paste(Image.fromarray(ratio_colours(np.linspace(high, low, height))[:, None].repeat(18, axis=1)), (8, top))
    draw = ImageDraw.Draw(panel)
    draw.multiline_text((8, top - 14), RATIO_TITLE.replace(" ", "\n"), "white", anchor="ld", font_size=14)
    for ratio in RATIO_SCALE:
        draw.text((32, top + height * (high - ratio) / (high - low)), f"{ratio:g}", "white", anchor="lm", font_size=14)
    return panel


def _lettered(panel: Image.Image, letters: str) -> Image.Image:
    for letter, place in zip(letters, ((3, panel.height // 2 - 7), (panel.width // 2 - 4, 1))):
        panel.paste(_glyph(letter), place, _glyph(letter))
    return panel


@cache
def _glyph(letter: str) -> Image.Image:
    glyph = Image.new("RGBA", (14, 16))
    ImageDraw.Draw(glyph).text((1, 1), letter, "white", stroke_width=1, stroke_fill="black")
    return glyph


def _side_by_side(panels: Sequence[Image.Image]) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(panel) for panel in panels]))
