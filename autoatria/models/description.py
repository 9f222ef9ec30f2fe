"""What another program must know to run a model's exported graphs."""

import json

from autoatria.models.manifest import Manifest, NetworkName
from autoatria.planning.plan import Fit, Plan
from autoatria.scans.network_input import MIN_STD, Channel
from autoatria.storage import FORMAT_VERSION

_SEES: dict[NetworkName, str] = {
    "locator": "The whole scan. The centre of the structures that it finds places the ROI network's cuboid.",
    "wide_locator": "The whole scan, in place of any other locator, if the scan is far larger than the cuboid.",
    "roi": "A cuboid of at least usual_shape, centred on the structures.",
}
_FITS: dict[Fit, str] = {
    "resample": "To spacing_mm, averaging where that is coarser than the scan and interpolating linearly where finer.",
    "crop": "To spacing_mm, then cropped or padded about the scan's middle to usual_shape.",
    "native": "None: the scan keeps its own voxels.",
    "resize": "The whole scan is stretched to usual_shape.",
}


def describe_inputs(manifest: Manifest) -> str:
    """Write it as JSON that a person can read too."""
    plan = manifest.plan
    description = {
        "format_version": FORMAT_VERSION,
        "input": "'image': float32 [1, channel, x, y, z]. x grows to the patient's left, y to the back, z to the head.",
        "output": "'logits': float32 [1, class, x, y, z]. Average the folds' softmax over the classes.",
        "padding": "Scale the intensities first, then pad with 0 until shape_multiple divides the shape.",
        "classes": ["background", *plan.labels],
        "channels": [{"name": channel.name, "scaling": _scaling(channel, plan)} for channel in plan.channels],
        "networks": {
            name: {
                "files": f"fold_*/{name}.onnx",
                "sees": _SEES[name],
                "classes": _classes(manifest, name),
                "resampling": _FITS[sized.grid.fit],
                "spacing_mm": sized.grid.spacing,
                "usual_shape": sized.grid.shape,
                "shape_multiple": sized.grid.multiple.tolist(),
            }
            for name, sized in manifest.networks.items()
        },
        "lge_offset_mm": plan.lge_offset_mm,
        "clean_up": {structure.name: structure.clean_up.model_dump() for structure in plan.structures},
    }
    return json.dumps(description, indent=1)


def _classes(manifest: Manifest, network: NetworkName) -> dict[str, int]:
    """Give the place of each structure in a network's output. A kept locator may have others too."""
    kept = manifest.wide_locator.classes if network == "wide_locator" and manifest.wide_locator else None
    return dict(zip(manifest.plan.labels, kept or range(1, len(manifest.plan.labels) + 1)))


def _scaling(channel: Channel, plan: Plan) -> str:
    if ct := channel.hounsfield:
        return f"Clip to {ct.window[0]:g} to {ct.window[1]:g} HU, subtract {ct.mean:g}, and divide by {ct.std:g}."
    equalise = " Equalise by scikit-image's equalize_adapthist with its defaults." if plan.clahe else ""
    region = "the network's input, without its padding" if channel.z_score_over == "crop" else "the whole scan"
    return (
        "With a and b as the scan's 0.1th and 99.9th percentiles, map a to 0 and b + (b - a) / 4 to 1, and clip."
        f"{equalise} Resample. Then subtract the mean and divide by the deviation, at least {MIN_STD}, of {region}."
    )
