"""An open mesh's landmarks: in a file of our own, and as atrialmtk and AugmentA read them."""

import json

from autoatria.geometry.surface import Mesh

# In the order in which atrialmtk has its users pick them.
_ATRIALMTK = {
    ".Regions.txt": ("rspv", "ripv", "lipv", "lspv", "appendage_tip", "appendage_base"),
    ".Landmarks.txt": ("lateral", "septum", "left_roof_junction", "right_roof_junction"),
}


def landmark_texts(mesh: Mesh) -> dict[str, str]:
    """Give each file's text under the ending of its name. A program's are left out if it would miss a landmark."""
    places = {name: mesh.points[index].round(4).tolist() for name, index in mesh.landmarks.items()}
    content = {
        "frame": mesh.frame,
        "unit": "mm",
        "landmarks": {name: {"position": places[name], "point": index} for name, index in mesh.landmarks.items()},
        "openings": {
            name: {"centre": mesh.points[rim].mean(axis=0).round(4).tolist(), "points": rim.tolist()}
            for name, rim in mesh.rims.items()
        },
    }
    texts = {".landmarks.json": json.dumps(content) + "\n"}
    rows = {name: ",".join(map(str, place)) + "\n" for name, place in places.items()}
    if all(name in rows for names in _ATRIALMTK.values() for name in names):
        texts |= {ending: "".join(rows[name] for name in names) for ending, names in _ATRIALMTK.items()}
    if "appendage_tip" in rows:
        texts[".apex.csv"] = f"atrium,x,y,z\nLAA,{rows['appendage_tip']}"
    return texts
