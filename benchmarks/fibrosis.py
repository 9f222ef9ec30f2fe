"""Does a fibrosis rule call the blood pool's noise fibrosis, and does it find a patch on the wall?

python benchmarks/fibrosis.py LA2018 HEART [--model bundled]

The patch is painted on the real scan, from the mask to 2 mm outside it, over the back fifth of the atrium: it gets
values drawn from the pool, with their mean raised to 1.5 times the pool's. Heart's scans are bSSFP, not LGE.
"""

from dataclasses import replace

import numpy as np
from anatomy import predictions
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
from autoatria.step_settings import DescribeSettings, MaskSettings

THRESHOLD, INSIDE_MM, WALL_MM, PATCH_RATIO = 1.2, 7, 2, 1.5


def mapped(scan, inside, rule, name="unnamed"):
    result = Result.of_mask(scan, {name: (1,)}, inside.astype(np.uint8))
    return pipeline.describe(result, DescribeSettings(fibrosis="force", fibrosis_rule=rule))


def called_not_lge(root, model):
    """Count the scans that are flagged as showing no sign of LGE, with the reference masks and with a model's."""
    dataset, settings = find_dataset(root), DescribeSettings(fibrosis="force")
    drawn = (pipeline.as_drawn(case, Labelling.of(dataset, None), MaskSettings()) for case in dataset.cases)
    results = {"reference": (replace(own, structures={"LA": (1,)}, labels=own.labels.clip(0, 1)) for own in drawn)}
    results["predicted"] = (result for _, result in predictions(root, model))
    codes = (
        {flag.code for flag in pipeline.describe(result, settings).remarks}
        for own in results.values()
        for result in own
    )
    is_flagged = np.reshape(["not_lge" in own for own in codes], (2, -1))
    return {"scans": len(dataset.cases), **dict(zip(results, is_flagged.sum(axis=1).tolist()))}


def percent(mesh, where=slice(None)):
    areas = np.linalg.norm(mesh.point_area_vectors, axis=1)
    return 100 * np.average(mesh.point_data["IIR"][where] > THRESHOLD, weights=areas[where])


def main():
    parser = paths(__doc__, "la2018", "heart")
    parser.add_argument("--model", default="bundled")
    given = parser.parse_args()
    dataset, rows = find_dataset(given.la2018), {"mean": [], "max": []}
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
            result = mapped(scan, inside, rule, "LA")
            plain, painted = result.meshes["LA"], mapped(Scan.of([image], scan.grid), inside, rule).meshes["unnamed"]
            under, shares = plain.points[:, 1] > behind, result.measures["LA"].wall_fibrosis
            own.append(
                {
                    "noise_floor": 100 * shares.get("noise_iir_above_1.2", np.nan),
                    "on_the_whole_surface": percent(plain),
                    "on_the_bodys_wall": 100 * shares.get("wall_iir_above_1.2", np.nan),
                    "of_the_patch_unpainted": percent(plain, under),
                    "of_the_patch": percent(painted, under),
                }
            )
    figures = {
        rule: {key: np.nanpercentile([row[key] for row in own], (0, 50, 100)).round(1).tolist() for key in own[0]}
        for rule, own in rows.items()
    }
    flagged = {root.name: called_not_lge(root, given.model) for root in (given.la2018, given.heart)}
    save("fibrosis", {"scans": len(dataset.cases), "percent_above_1.2_least_median_most": figures, "not_lge": flagged})


if __name__ == "__main__":
    main()
