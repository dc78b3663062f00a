"""What the machine at hand does well."""

import ctypes
import functools
import importlib.util
import logging
import os
import platform
import shutil
import sysconfig
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

_log = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4


def default_device() -> torch.device:
    """The GPU if there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the device computes in bf16 without emulating it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it unmaps each freed activation, and every step faults them in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_TOP_PAD, 64 << 20)  # keeps the heaps of other threads too, and Ray trains in one


@functools.cache
def has_triton() -> bool:
    """Triton comes with PyTorch's Linux builds for CUDA, and builds a small C extension when it first runs a kernel."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if importlib.util.find_spec("triton") and compiler and Path(sysconfig.get_path("include"), "Python.h").exists():
        return True
    _log.warning("Training on a GPU is slower without Triton, a C compiler and Python's headers")
    return False


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Queue the copy and go on. One from memory that is not pinned would first wait for all the device's work."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
