"""How well meshes keep real masks, on their own grids and on tilted and mirrored ones.

python benchmarks/meshes.py DATASET [DATASET ...]
"""

import time
from pathlib import Path

import numpy as np
from common import paths, save
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sheets import count_pieces

from autoatria.datasets.labels import Labelling
from autoatria.datasets.layouts import find_dataset
from autoatria.geometry.grid import Grid
from autoatria.scans.loading import load_labelled
from autoatria.scans.true_geometry import InputSettings
from autoatria.surfaces.extract import extract_mesh
from autoatria.surfaces.remesh import remesh

MASKS, REMESHED, EDGES_MM = 16, 4, (0.4, 1.0, 2.0)


def fit(surface, inside, grid):
    volume, centre = surface.volume_and_centroid()
    return {
        "volume_error_percent": abs(volume / (inside.sum() * grid.voxel_ml * 1000) - 1) * 100,
        "centre_error_mm": np.linalg.norm(centre - grid.to_patient(ndimage.center_of_mass(inside))),
        "open_or_not_manifold": not surface.is_closed(),
    }


def evenness(surface, edge):
    corners = surface.points[surface.triangles]
    short, middle, long = sides = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2), axis=1).T
    angles = np.degrees(np.arccos(np.clip((middle**2 + long**2 - short**2) / (2 * middle * long), -1, 1)))
    return {
        "edge_error_percent": abs(sides.mean() / edge - 1) * 100,
        "under_15_degrees_percent": (angles < 15).mean() * 100,
    }


def worst(rows):
    return {"meshes": len(rows), "worst": {key: round(float(max(row[key] for row in rows)), 4) for key in rows[0]}}


def handles(datasets):
    """Count the masks that have a handle, and the surfaces that keep one."""
    rows = []
    for dataset in map(find_dataset, datasets):
        for case in dataset.cases:
            scan, mask = load_labelled(case.without_scan(), InputSettings(), Labelling.of(dataset, None))
            start = time.process_time()
            mesh = extract_mesh(mask > 0, 1, scan.grid)
            left = count_pieces(mesh) - (len(mesh.points) - len(mesh.triangles) // 2) // 2
            rows.append((mesh.removed_handles > 0, left > 0, time.process_time() - start))
    had, kept, seconds = zip(*rows)
    return {"masks": len(rows), "with_one": sum(had), "kept_one": sum(kept), "most_seconds": round(max(seconds), 2)}


def main():
    parser = paths(__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    random, plain, even = np.random.default_rng(0), [], {edge: [] for edge in EDGES_MM}
    datasets = parser.parse_args().datasets
    for dataset in map(find_dataset, datasets):
        for number, case in enumerate(dataset.cases[:MASKS]):
            scan, mask = load_labelled(case.without_scan(), InputSettings(), Labelling.of(dataset, None))
            inside, own = mask > 0, scan.grid
            tilt = Rotation.random(random_state=random).as_matrix()
            for direction in (tilt, tilt * (-1, 1, 1), own.direction):
                grid = Grid.of(own.shape, own.spacing, direction, random.uniform(-200, 200, 3))
                surface = extract_mesh(inside, 1, grid)
                plain.append(fit(surface, inside, grid))
            for edge in EDGES_MM if number < REMESHED else ():
                start = time.process_time()
                result = remesh(surface, edge)
                even[edge].append(
                    {"seconds": time.process_time() - start, **fit(result, inside, grid), **evenness(result, edge)}
                )
    remeshed = {f"edge={edge}": worst(rows) for edge, rows in even.items()}
    save(
        "meshes",
        {
            "handles": handles(datasets),
            "datasets": [path.name for path in datasets],
            "default": worst(plain),
            **remeshed,
        },
    )


if __name__ == "__main__":
    main()
