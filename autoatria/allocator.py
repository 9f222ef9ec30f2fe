"""Tuning the C library's allocator for training."""

import platform


def reuse_freed_memory() -> None:
    """Keep glibc from handing large blocks back to the kernel, since faulting them in again slows a step by a fifth.

    This can't be undone, so it is for a process of our own, and never for a program that calls the API.
    """
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
