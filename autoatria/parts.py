"""The parts of the atria and the regions of the left one's body: their values in files, their names and colours."""

from enum import IntEnum

Colour = tuple[int, int, int]


class Part(IntEnum):
    """These are the values of a parts volume and of a mesh's `part` array. Only meshes have the valves."""

    LA_BODY = 1
    RA_BODY = 2
    APPENDAGE = 11
    LSPV = 12
    LIPV = 13
    RSPV = 14
    RIPV = 15
    COMMON_TRUNK = 16
    FURTHER_VEIN = 17
    MITRAL_VALVE = 18
    SVC = 21
    IVC = 22
    TRICUSPID_VALVE = 23


class Region(IntEnum):
    """These are the values of a mesh's `region` array, which is 0 off the left atrium's body."""

    ROOF = 1
    POSTERIOR = 2
    FLOOR = 3
    ANTERIOR = 4
    SEPTUM = 5
    LATERAL = 6


PULMONARY_VEINS = (Part.LSPV, Part.LIPV, Part.RSPV, Part.RIPV, Part.COMMON_TRUNK, Part.FURTHER_VEIN)
VENAE_CAVAE = (Part.SVC, Part.IVC)
# What a parts volume may hold within each atrium. The body comes first.
PARTS_OF = {"LA": (Part.LA_BODY, Part.APPENDAGE, *PULMONARY_VEINS), "RA": (Part.RA_BODY, *VENAE_CAVAE)}
VALVE_OF = {"LA": Part.MITRAL_VALVE, "RA": Part.TRICUSPID_VALVE}

PART_NAMES = {
    Part.LA_BODY: "LA body",
    Part.RA_BODY: "RA body",
    Part.APPENDAGE: "appendage",
    Part.LSPV: "LSPV",
    Part.LIPV: "LIPV",
    Part.RSPV: "RSPV",
    Part.RIPV: "RIPV",
    Part.COMMON_TRUNK: "common trunk",
    Part.FURTHER_VEIN: "further vein",
    Part.MITRAL_VALVE: "mitral valve",
    Part.SVC: "SVC",
    Part.IVC: "IVC",
    Part.TRICUSPID_VALVE: "tricuspid valve",
}
# The bodies have the colours of a report's first two structures.
PART_COLOURS: dict[Part, Colour] = {
    Part.LA_BODY: (230, 159, 0),
    Part.RA_BODY: (86, 180, 233),
    Part.APPENDAGE: (0, 158, 115),
    Part.LSPV: (200, 30, 45),
    Part.LIPV: (245, 165, 200),
    Part.RSPV: (30, 80, 210),
    Part.RIPV: (150, 235, 235),
    Part.COMMON_TRUNK: (140, 70, 190),
    Part.FURTHER_VEIN: (245, 240, 90),
    Part.MITRAL_VALVE: (235, 235, 235),
    Part.SVC: (0, 95, 130),
    Part.IVC: (165, 205, 90),
    Part.TRICUSPID_VALVE: (170, 170, 170),
}
