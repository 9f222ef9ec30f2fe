"""Taking one case's fingerprint."""

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.correction import Geometry
from autoatria.geometry.morphology import filled, pieces
from autoatria.geometry.values import label_boxes
from autoatria.planning.fingerprint import CasePrint, Intensities, StructurePrint
from autoatria.scans.scan import Scan, thinned
from autoatria.scans.true_geometry import unweighed_flags


def fingerprint_case(name: str, key: str, scan: Scan, mask: np.ndarray) -> CasePrint:
    structures = {}
    for label, box in label_boxes(mask).items():
        inside = mask[box.slices] == label
        voxels = np.count_nonzero(inside)
        structures[label] = StructurePrint(
            volume_ml=voxels * scan.grid.voxel_ml,
            extent_mm=tuple(scan.spacing * box.shape),
            outside_largest_component=1 - pieces(inside)[1].max() / voxels,
            in_holes=np.count_nonzero(filled(inside) & (mask[box.slices] == 0)) / voxels,
            bounds=(tuple(box.low.tolist()), tuple(box.high.tolist())),
        )
    outer = Box.bounding(mask)
    labelled = [voxels[outer.slices][mask[outer.slices] > 0] for voxels in scan.channels] if outer else []
    return CasePrint.model_validate(
        {
            "name": name,
            "key": key,
            "header": Geometry.of(scan.file.grid),
            "correction": scan.correction,
            "shape": scan.shape,
            "spacing": scan.spacing.tolist(),
            "limits": scan.limits,
            "intensities": [Intensities.of(thinned(voxels)) for voxels in scan.channels],
            "structure_intensities": [Intensities.of(values) for values in labelled],
            "structures": structures,
            "bounds": outer and (outer.low.tolist(), outer.high.tolist()),
            "flags": [str(flag) for flag in (*scan.flags, *unweighed_flags(scan, int(np.count_nonzero(mask))))],
        }
    )
