"""Which of the machine's CUDA devices the installed PyTorch can use, and what to install for the others."""

import re
import warnings
from functools import cache

import torch

from autoatria import console
from autoatria.errors import UserError

# PyTorch's builds for CUDA 13 need a card from Turing on, and a driver from 580 on. Those for 12.6 end at Hopper.
_FOR_OLDER, _FOR_NEWER = "cu126", "cu130"
_OLDEST_CARD, _OLDEST_FOR_NEWER = (5, 0), (7, 5)


def usable_gpus() -> list[str]:
    return [f"cuda:{index}" for index in range(_count()) if not fault_of(index)]


def auto_device(may_fall_back: bool = True) -> str:
    """Name the first GPU that works. Where there are only others, raise why, or else say so and name the CPU."""
    if gpus := usable_gpus():
        return "cuda" if gpus[0] == "cuda:0" else gpus[0]
    if _count() and (fault := fault_of(0)):
        if not may_fall_back:
            raise fault
        _warn_once(f"{fault.cause}, so the CPU is used. {fault.remedy}")
    return "cpu"


def fault_of(index: int) -> UserError | None:
    """Say why a CUDA device can't be used, if it can't."""

    def fault(cause: str, remedy: str) -> UserError:
        return UserError(f"device=cuda:{index}", f"PyTorch {torch.__version__} {cause}", f"Set device=cpu{remedy}")

    # PyTorch's own warnings would say the same at length, from every worker.
    with warnings.catch_warnings(action="ignore"):
        if not _count() and not (torch.version.cuda or torch.version.hip):
            return fault("was built without CUDA", f", or install a build that has it: {_install(_FOR_NEWER)}")
        if index >= _count():
            return fault(f"sees {_count()} CUDA devices", ", or check the driver and CUDA_VISIBLE_DEVICES.")
        # Devices are counted without starting CUDA, so a driver that is too old shows only here.
        if not torch.cuda.is_available():
            remedy = f", or update the driver, or install a build for older ones: {_install(_FOR_OLDER)}"
            return fault("can't start CUDA, as happens when the NVIDIA driver is too old", remedy)
        if torch.version.hip or _has_kernels(card := torch.cuda.get_device_capability(index)):
            return None
        cause = f"has no kernels for the {torch.cuda.get_device_name(index)} (compute capability {card[0]}.{card[1]})"
        build = _FOR_OLDER if card < _OLDEST_FOR_NEWER else _FOR_NEWER
        return fault(cause, f", or install a build that has: {_install(build)}" if card >= _OLDEST_CARD else ".")


def _count() -> int:
    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count()


def _has_kernels(card: tuple[int, int]) -> bool:
    """Machine code (`sm_80`) runs on later cards of its own generation, and PTX (`compute_80`) on all later ones."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in built
    )


def _install(build: str) -> str:
    version = torch.__version__.split("+")[0]
    return f"pip install torch=={version}+{build} --index-url https://download.pytorch.org/whl/{build}"


@cache
def _warn_once(text: str) -> None:
    console.warn(text)
