"""Picking some of a model's structures by name."""

from autoatria.datasets.case import Labels
from autoatria.datasets.labels import values_named
from autoatria.errors import UserError


def picked(structures: Labels, text: str | None, setting: str) -> Labels:
    """Keep the structures that a setting's text names. With no text, or `all`, keep every one."""
    if not text or text.strip().lower() == "all":
        return structures
    wanted = {name.strip(): values_named(name.strip(), structures) for name in text.split(",")}
    if unknown := [name for name, values in wanted.items() if not values]:
        remedy = f"Name some of {', '.join(structures)}, or set {setting}=all."
        raise UserError(f"{setting}={text}", f"the model has no '{unknown[0]}'", remedy)
    return {name: values for name, values in structures.items() if values in wanted.values()}
