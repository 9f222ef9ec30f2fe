"""Does a fibrosis rule call the blood pool's noise fibrosis, and does it find a patch on the wall?

python benchmarks/fibrosis.py LA2018

The pool's surface lies 7 mm inside each reference mask, where there is no wall. The patch is painted on the real scan,
from the mask to 2 mm outside it, over the back fifth of the atrium: it gets values drawn from the pool, with their
mean raised to 1.5 times the pool's.
"""

import numpy as np
from common import paths, save
from scipy import ndimage

from autoatria import pipeline
from autoatria.anatomy.fibrosis import blood_pool
from autoatria.datasets.labels import Labelling
from autoatria.datasets.layouts import find_dataset
from autoatria.result import Result
from autoatria.scans.loading import load_labelled
from autoatria.scans.scan import Scan
from autoatria.scans.true_geometry import InputSettings
from autoatria.step_settings import DescribeSettings

THRESHOLD, INSIDE_MM, WALL_MM, PATCH_RATIO = 1.2, 7, 2, 1.5


def mapped(scan, inside, rule):
    result = Result.of_mask(scan, {"LA": (1,)}, inside.astype(np.uint8))
    return pipeline.describe(result, DescribeSettings(fibrosis="force", fibrosis_rule=rule)).meshes["LA"]


def percent(mesh, where=slice(None)):
    areas = np.linalg.norm(mesh.point_area_vectors, axis=1)
    return 100 * np.average(mesh.point_data["IIR"][where] > THRESHOLD, weights=areas[where])


def main():
    dataset, rows = find_dataset(paths(__doc__, "la2018").parse_args().la2018), {"mean": [], "max": []}
    labelling = Labelling.of(dataset, None)
    for case in dataset.cases:
        scan, mask = load_labelled(case, InputSettings(), labelling)
        inside, image = mask > 0, scan.channels[0].astype(np.float32)
        core = ndimage.distance_transform_edt(inside, scan.spacing) > INSIDE_MM
        depths = scan.grid.to_patient(np.moveaxis(np.indices(scan.shape), 0, -1))[..., 1]
        wall = ~inside & (ndimage.distance_transform_edt(~inside, scan.spacing) <= WALL_MM)
        behind = np.quantile(depths[wall], 0.8)
        patch = wall & (depths > behind)
        noise = np.random.default_rng(0).choice(image[core] - image[core].mean(), np.count_nonzero(patch))
        image[patch] = PATCH_RATIO * blood_pool(image, inside, scan.grid).mean + noise
        for rule, own in rows.items():
            plain, painted = (mapped(one, inside, rule) for one in (scan, Scan.of([image], scan.grid)))
            under = plain.points[:, 1] > behind
            own.append(
                {
                    "in_the_pool": percent(mapped(scan, core, rule)),
                    "on_the_wall": percent(plain),
                    "of_the_patch_unpainted": percent(plain, under),
                    "of_the_patch": percent(painted, under),
                }
            )
    figures = {
        rule: {key: np.percentile([row[key] for row in own], (0, 50, 100)).round(1).tolist() for key in own[0]}
        for rule, own in rows.items()
    }
    save("fibrosis", {"scans": len(dataset.cases), "percent_above_1.2_least_median_most": figures})


if __name__ == "__main__":
    main()
