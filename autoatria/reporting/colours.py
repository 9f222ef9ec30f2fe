"""The colours of structures, in pictures, pages and windows alike."""

Colour = tuple[int, int, int]

# Okabe and Ito's, which stay apart with any colour vision.
_COLOURS = ((230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167), (240, 228, 66), (213, 94, 0), (0, 114, 178))
COMPARISON = {"reference only": _COLOURS[1], "prediction only": _COLOURS[5], "both": _COLOURS[4]}


def colour_of(index: int) -> Colour:
    return _COLOURS[index % len(_COLOURS)]
