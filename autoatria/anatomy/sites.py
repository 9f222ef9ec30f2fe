"""Where an atrium's limbs and valve usually are.

These are rounded medians: of the Decathlon's heart masks, and of the HVSMR-2.0 and Toronto whole-heart labels.
Positions are in mm towards the left, the back and the head, from the centre of an atrium of 100 mL.
"""

from dataclasses import dataclass

from autoatria.parts import Part

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Site:
    """A site has the features of the usual `Limb` there."""

    name: str
    part: Part
    centre: Vector
    axis: Vector
    course: Vector
    width_mm: float
    # The log odds for a limb that fits it exactly. They are lower for what few atria have.
    odds: float
    in_place_of: tuple[str, ...] = ()


_LEFT, _RIGHT = ("LSPV", "LIPV"), ("RSPV", "RIPV")
SITES = {
    "LA": (
        Site("RSPV", Part.RSPV, (-34, -3, 10), (-0.85, -0.2, 0.4), (-0.85, -0.25, 0.4), 19, 13),
        Site("RIPV", Part.RIPV, (-32, 11, -3), (-0.7, 0.7, -0.1), (-0.75, 0.6, -0.1), 19, 13),
        Site("LIPV", Part.LIPV, (14, 15, 10), (0.75, 0.6, 0.1), (0.8, 0.55, -0.1), 17, 13),
        Site("LSPV", Part.LSPV, (9, 5, 23), (0.55, 0, 0.8), (0.75, -0.1, 0.6), 19, 13),
        Site("appendage", Part.APPENDAGE, (20, -5, 13), (0.5, -0.25, 0.8), (0.55, -0.3, 0.7), 26, 12),
        Site("left trunk", Part.COMMON_TRUNK, (11, 10, 15), (0.75, 0.45, 0.4), (0.85, 0.4, 0.2), 28, 17.5, _LEFT),
        Site("right trunk", Part.COMMON_TRUNK, (-32, 4, 4), (-0.95, 0.2, 0.2), (-0.95, 0.2, 0.2), 26, 14, _RIGHT),
        Site("middle vein", Part.FURTHER_VEIN, (-36, 3, 2), (-0.95, 0, 0), (-0.95, 0, 0), 11, 4, ("right trunk",)),
    ),
    # The last two count as body. They are here so that neither is taken for a vena cava.
    "RA": (
        Site("SVC", Part.SVC, (-3, 4, 26), (0, 0.35, 0.9), (0, 0.2, 0.95), 22, 11),
        Site("IVC", Part.IVC, (3, 18, -23), (-0.15, 0.5, -0.8), (-0.2, 0.25, -0.9), 28, 11),
        Site("appendage", Part.RA_BODY, (0, -18, 21), (0.3, -0.6, 0.65), (0.4, -0.5, 0.7), 30, 11),
        Site("coronary sinus", Part.RA_BODY, (20, 16, -17), (0.6, 0.65, -0.35), (0.5, 0.8, -0.3), 20, 9),
    ),
}
# The direction of each valve's centre from the body's, and the way that the valve faces.
VALVE_SITES = {"LA": ((0.67, -0.25, -0.7), (0.69, -0.56, -0.46)), "RA": ((0.82, -0.27, -0.5), (0.79, -0.57, -0.24))}
