"""How well the atria's parts are named, opened and measured, on real masks.

python benchmarks/anatomy.py names ATRIAL_PARTS
python benchmarks/anatomy.py sheets HEART LA2018 [--model bundled] [--picture sheets.png]
python benchmarks/anatomy.py steadiness HEART LA2018 [--seed 0]
python benchmarks/anatomy.py hearts HEART_LABELS HVSMR_INDEX

Times are CPU seconds, so set OMP_NUM_THREADS=1.
"""

import csv
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import paths, save
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from sheets import faults, rim_turns, smallest_angles
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from autoatria import pipeline
from autoatria.anatomy.division import divided
from autoatria.anatomy.naming import Unsure
from autoatria.datasets.labels import Labelling
from autoatria.datasets.layouts import find_dataset
from autoatria.geometry.grid import Grid
from autoatria.geometry.orientation import Turn
from autoatria.models.folder import BUNDLED
from autoatria.outputs.existing_masks import ExistingMasks
from autoatria.parts import VALVE_OF, Part
from autoatria.reporting.pictures import result_picture
from autoatria.segmentation.selection import Selection
from autoatria.step_settings import DescribeSettings, MaskSettings, ModelSettings
from autoatria.surfaces.polydata import from_polydata

PICTURED, SIDE = 30, 260


def masks(root, labels=None):
    """Yield each mask's name and result. Without `labels`, its only structure is a left atrium."""
    dataset = ExistingMasks.find(root).dataset
    labelling = Labelling.of(dataset, labels).lenient()
    for case in dataset.cases:
        result = pipeline.as_drawn(case.without_scan(), labelling, MaskSettings())
        yield case.name, result if labels else replace(result, structures={"LA": (1,)}, labels=result.labels.clip(0, 1))


def predictions(root, model):
    models = Selection([BUNDLED if model == "bundled" else Path(model)], ModelSettings(labels="LA"))
    for case in find_dataset(root).cases:
        yield case.name, pipeline.segmented(replace(case, masks=()), models, ModelSettings())


def described(result, **settings):
    start = time.process_time()
    return pipeline.describe(result, DescribeSettings(**settings)), time.process_time() - start


def spread(values):
    return dict(zip(("least", "median", "most"), np.percentile(values, (0, 50, 100)).round(2).tolist()))


def shares_named(mesh, reference):
    """Give the share of each of a reference surface's parts that has the same name on the mesh."""
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(reference))
    reader.Update()
    truth, parts = from_polydata(reader.GetOutput()), vtk_to_numpy(reader.GetOutput().GetPointData().GetArray("part"))
    found = mesh.cell_data.get("part", np.zeros(len(mesh.triangles)))[KDTree(mesh.centres).query(truth.points)[1]]
    # The references say nothing about the valve.
    is_same = np.where(found == Part.MITRAL_VALVE, Part.LA_BODY, found) == parts
    return {
        Part(part).name: round(float(np.average(is_same, weights=truth.point_areas * (parts == part))), 3)
        for part in np.unique(parts)
    }


def names(root):
    shares = {
        name: shares_named(described(result)[0].meshes["LA"], root / f"references/{name}.vtp")
        for name, result in masks(root / "masks")
    }
    limbs = [share for own in shares.values() for part, share in own.items() if part != "LA_BODY"]
    return {
        "limbs": len(limbs),
        "named_over_most_of_their_surface": sum(share > 0.5 for share in limbs),
        "share_of_the_body": spread([own["LA_BODY"] for own in shares.values()]),
        "shares": shares,
        "with_each_wrong_header": Counter(own for _, result in masks(root / "masks") for own in misread(result)),
    }


def misread(result):
    """Say what becomes of the names if a header has the axes in each of the 47 wrong ways."""
    inside, grid = result.labels > 0, result.grid
    true, _ = divided(inside, grid, "LA")
    for turn in (turn for turn in Turn.every() if turn.orientation != "LPS"):
        turned = turn.apply(true)
        try:
            parts, _ = divided(turned > 0, Grid.of(turned.shape, turn.apply_to_grid(grid).spacing, np.eye(3)), "LA")
            yield "the same names" if np.mean((parts == turned)[turned > 1]) > 0.8 else "other names"
        except Unsure:
            yield "no names"


def sheets(roots, model, picture):
    rows, shown = [], []
    for root in roots:
        for name, result in predictions(root, model) if model else masks(root):
            unnamed = described(replace(result, structures={"other": result.structures["LA"]}))[1]
            closed, with_parts = described(result)
            even, with_sheet = described(result, open=True, edge=1)
            both = [own.open_meshes.get("LA") for own in (described(result, open=True)[0], even)]
            veins = closed.measures["LA"].veins or 0
            is_sound = all(sheet and not faults(sheet, veins + 1) for sheet in both) and 3 <= veins <= 6
            rows.append(
                {
                    "case": f"{root.name}/{name}",
                    "is_sound": is_sound,
                    "veins": veins,
                    "flags": [flag.code for flag in even.remarks if flag.is_about_parts],
                    "parts_s": with_parts - unnamed,
                    "open_s": with_sheet - with_parts,
                    "sheet": both[1],
                    "measures": closed.measures["LA"],
                }
            )
            shown.append((name[:8], closed))
    if picture:
        draw(picture, [shown[index] for index in np.linspace(0, len(shown) - 1, PICTURED).astype(int)])
    # The first case pays for the imports.
    sound, warm = [row for row in rows if row["is_sound"]], rows[1:]
    return {
        "masks": len(rows),
        "sound_with_three_to_six_veins": len(sound),
        "unsound_and_not_flagged": [row["case"] for row in rows if not (row["is_sound"] or row["flags"])],
        "flagged": {row["case"]: row["flags"] for row in rows if row["flags"]},
        "veins": Counter(row["veins"] for row in rows),
        "body_share_of_the_volume": spread(
            [row["measures"].body_volume_ml / row["measures"].volume_ml for row in sound]
        ),
        "seconds_for_parts_and_measures": spread([row["parts_s"] for row in warm]),
        "seconds_more_for_an_open_mesh_at_edge_1": spread([row["open_s"] for row in warm]),
        "smallest_angle_degrees": spread([smallest_angles(row["sheet"]).min() for row in sound]),
        "sharpest_turn_of_a_rim_degrees": spread([rim_turns(row["sheet"]).max() for row in sound]),
    }


def draw(path, results):
    page = Image.new("RGB", (6 * SIDE, 5 * SIDE))
    for index, (name, result) in enumerate(results):
        from_behind = result_picture(result, SIDE).crop((3 * SIDE, 0, 4 * SIDE, SIDE))
        ImageDraw.Draw(from_behind).text((2, SIDE - 14), name)
        page.paste(from_behind, (index % 6 * SIDE, index // 6 * SIDE))
    page.save(path)


def moved(inside, grid, turn, spacing, random):
    """Resample a mask by linear interpolation, on a lattice that lies anywhere."""
    places = np.argwhere(inside) * grid.spacing @ turn.T
    low = places.min(axis=0) - random.uniform(2, 4, 3)
    shape = tuple(((places.max(axis=0) + 2 - low) / spacing).astype(int) + 1)
    matrix, offset = turn.T * spacing / grid.spacing[:, None], turn.T @ low / grid.spacing
    share = ndimage.affine_transform(inside.astype(np.float32), matrix, offset, shape, order=1, mode="grid-constant")
    return share > 0.5, Grid.of(shape, spacing, grid.direction)


def body_and_names(inside, grid):
    """Give the body's volume, and the centre of each part that has a name."""
    try:
        parts, _ = divided(inside, grid, "LA")
    except Unsure:
        return np.nan, {}
    centre = np.argwhere(inside).mean(axis=0)
    places = {part: (np.argwhere(parts == part).mean(axis=0) - centre) * grid.spacing for part in np.unique(parts)[1:]}
    return np.count_nonzero(parts == Part.LA_BODY) * grid.voxel_ml, places


def steadiness(roots, seed):
    random, changes, unsteady = np.random.default_rng(seed), {"turned": [], "resampled": []}, {}
    for root in roots:
        for name, result in masks(root):
            inside, grid = result.labels > 0, result.grid
            volume, places = body_and_names(inside, grid)
            axis = random.normal(size=3)
            turn = Rotation.from_rotvec(axis / np.linalg.norm(axis) * random.uniform(10, 20), degrees=True).as_matrix()
            ways = {"turned": (turn, grid.spacing), "resampled": (np.eye(3), np.full(3, random.uniform(0.6, 1.5)))}
            for way, (turn, spacing) in ways.items():
                new_volume, new_places = body_and_names(*moved(inside, grid, turn, spacing, random))
                # A name has also changed if its part is 12 mm from where it was.
                has_names = new_places.keys() == places.keys() and all(
                    np.linalg.norm(new_places[part] - turn @ place) < 12 for part, place in places.items()
                )
                changes[way].append(change := 100 * abs(new_volume / volume - 1))
                if not (has_names and change < 3):
                    unsteady.setdefault(f"{root.name}/{name}", {})[way] = "volume" if has_names else "names"
    count = len(changes["turned"])
    return {
        "masks": count,
        "seed": seed,
        "steady_both_ways": count - len(unsteady),
        "steady": {way: count - sum(way in own for own in unsteady.values()) for way in changes},
        "median_change_of_the_body_percent": {way: round(np.nanmedian(own), 2) for way, own in changes.items()},
        "unsteady": unsteady,
    }


def hearts(root, index):
    """Compare valves found by shape with those at the ventricles, and venae cavae found by shape with their labels."""
    with index.open() as file:
        rows = [*csv.DictReader(file)]
    unusual = {f"hvsmr_{row['case']}" for row in rows if row["usual_arrangement"] != "True"}
    apart, dice, cavae, false_cavae = {"LA": [], "RA": []}, {"LA": [], "RA": []}, [], []
    for name, whole in masks(root, "LV:1,RV:2,LA:3,RA:4,SVC:7,IVC:8"):
        if name in unusual:
            continue
        atria = whole.with_only({"LA": (3,), "RA": (4,)})
        by_shape = described(replace(atria, neighbours={}))[0]
        ventricles = {short: atria.neighbours[short] for short in ("LV", "RV")}
        by_contact = described(replace(atria, neighbours=ventricles, parts=by_shape.parts))[0]
        for short, mesh in by_shape.meshes.items():
            first, second = (
                own.meshes[short].cell_data.get("part") == VALVE_OF[short] for own in (by_shape, by_contact)
            )
            # They are the same only where the labels leave the chambers apart, so that both come from the shape.
            if not np.array_equal(first, second):
                centres = [np.average(mesh.centres, axis=0, weights=mesh.areas * own) for own in (first, second)]
                apart[short].append(np.linalg.norm(centres[0] - centres[1]))
                dice[short].append(2 * mesh.areas @ (first & second) / (mesh.areas @ first + mesh.areas @ second))
        if all(atria.neighbours[short].any() for short in ("SVC", "IVC")):
            joined = np.isin(whole.labels, (4, 7, 8)).astype(np.uint8)
            parts = described(replace(whole, structures={"RA": (1,)}, labels=joined))[0].parts
            for part in (Part.SVC, Part.IVC):
                cavae.append(np.mean(parts[atria.neighbours[part.name]] == part) > 0.5)
                false_cavae.append(part in by_shape.parts)
    return {
        "valves": {
            short: {"hearts": len(own), "mm_apart": spread(own), "dice": spread(dice[short])}
            for short, own in apart.items()
        },
        "venae_cavae": len(cavae),
        "named_over_most_of_their_volume": int(sum(cavae)),
        "named_in_an_atrium_without_them": sum(false_cavae),
    }


def main():
    parser = paths(__doc__)
    parser.add_argument("figure", choices=("names", "sheets", "steadiness", "hearts"))
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--model")
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    figures = {
        "names": lambda: names(*given.inputs),
        "sheets": lambda: sheets(given.inputs, given.model, given.picture),
        "steadiness": lambda: steadiness(given.inputs, given.seed),
        "hearts": lambda: hearts(*given.inputs),
    }
    save(f"anatomy_{given.figure}{'_predicted' if given.model else ''}", figures[given.figure]())


if __name__ == "__main__":
    main()
