"""Importing TensorFlow, and the settings that hold for a whole process.

The library leaves its host program as it finds it. Only our commands and scripts call `tune_process`.
"""

import ctypes
import functools
import gc
import importlib
import logging
import os
import platform
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from pct_tf.errors import InputError
from pct_tf.training.aborts import explaining_abort

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8
GPU_ROUTE = (
    "If the TPU will not start, use a GPU: in Colab, choose one under Runtime > Change runtime type and run all "
    "cells again; elsewhere, run the same command on a machine with one."
)


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("pct-tf", "tensorflow", "tensorflow-tpu", "tf-keras", "tensorflow-text", "transformers", "numpy"):
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def usable_cores() -> int:
    """Those that this process may run on, which a scheduler or `taskset` can make fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_has_bfloat16() -> bool:
    """TensorFlow reaches these instructions only through oneDNN."""
    cpuinfo = Path("/proc/cpuinfo")
    flags = cpuinfo.read_text().split() if cpuinfo.exists() else []
    return "avx512_bf16" in flags and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"


def peak_memory_gb() -> float:
    """This process's largest resident size so far, in 10**9 bytes."""
    # Linux carries a parent's ru_maxrss over to its child, so there the process's own figure is read.
    if (status := Path("/proc/self/status")).exists() and (found := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return int(found[1]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


_is_own_process = False


def tune_process() -> None:
    """Make a process of our own fast and quiet. Call it before any library starts a thread."""
    os.environ.setdefault("PCT_KEEP_FREED_MEMORY", "1")
    keep_freed_memory()
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
        for name in ("tensorflow", "absl"):
            logging.getLogger(name).addFilter(_is_error)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # transformers would import PyTorch if it found it, which takes seconds and serves nothing here.
    os.environ.setdefault("USE_TF", "1")
    global _is_own_process
    _is_own_process = True


def import_transformers() -> Any:
    import transformers

    if _is_own_process:
        # Its models would import scikit-learn and scipy.stats, for GLUE's metrics, which takes a second.
        transformers.utils.import_utils._sklearn_available = False
    return transformers


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


@functools.cache
def start_tensorflow() -> None:
    """Check the libraries' versions and import them. Set TF_CPP_MIN_LOG_LEVEL=0 to see what they log meanwhile."""
    check_versions(versions := library_versions())
    keep_freed_memory()
    if "tensorflow-tpu" in versions and "transformers" not in sys.modules:
        # transformers looks TensorFlow up in a list of distribution names, which lacks this one.
        os.environ.setdefault("FORCE_TF_AVAILABLE", "1")
    _import_libraries(quiet=os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3") == "3")


@contextmanager
def exact_float32() -> Iterator[None]:
    """Within the block, a TPU or a recent GPU does not round the factors of float32 products (TensorFloat-32)."""
    settings = sys.modules["tensorflow"].config.experimental
    before = settings.tensor_float_32_execution_enabled()
    settings.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        settings.enable_tensor_float_32_execution(before)


def _import_libraries(quiet: bool) -> None:
    for_tpu = "TF_PLUGGABLE_DEVICE_LIBRARY_PATH" in os.environ and os.environ.get("PJRT_DEVICE") == "TPU"
    # Colab and Kaggle name their own libtpu here, which TensorFlow would load on import even to run on the CPU.
    hidden = None if for_tpu else os.environ.pop("TPU_LIBRARY_PATH", None)
    ended = "error: the process ended while TensorFlow was loading."
    try:
        # Native libraries log while they load, before any log level applies.
        with explaining_abort(f"{ended} {GPU_ROUTE}" if for_tpu else ended, hold_stderr=quiet):
            for module in ("tensorflow", "tensorflow_text", "tf_keras"):
                importlib.import_module(module)
    except Exception as error:
        if for_tpu:
            raise InputError(f"TensorFlow could not be loaded for the TPU ({error}). {GPU_ROUTE}") from error
        raise
    finally:
        if hidden is not None:
            os.environ["TPU_LIBRARY_PATH"] = hidden


def check_versions(versions: dict[str, str]) -> None:
    """A mismatch would otherwise surface as an undefined symbol deep inside an import."""
    core = "tensorflow-tpu" if "tensorflow-tpu" in versions else "tensorflow"
    minors = {name: versions[name].split(".")[:2] for name in (core, "tf-keras", "tensorflow-text") if name in versions}
    if len({tuple(minor) for minor in minors.values()}) > 1:
        wanted = ".".join(next(iter(minors.values())))
        raise InputError(
            f"{', '.join(f'{name} {versions[name]}' for name in minors)} must share a minor version. "
            f"Run: pip install 'tf-keras=={wanted}.*' 'tensorflow-text=={wanted}.*'"
        )
    if int(versions.get("transformers", "4").split(".")[0]) >= 5:
        raise InputError("transformers 5 has no TensorFlow models. Run: pip install 'transformers>=4.57,<5'")
    if [int(part) for part in versions.get("numpy", "2.0").split(".")[:2]] >= [2, 6]:
        raise InputError(f"TensorFlow cannot be imported under NumPy {versions['numpy']}. Run: pip install 'numpy<2.6'")


def _tunes_allocator() -> bool:
    return os.environ.get("PCT_KEEP_FREED_MEMORY") == "1" and platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors' memory, if PCT_KEEP_FREED_MEMORY is 1.

    By default it returns each large block to the kernel, and the page faults of getting it back for the next
    tensor cost a CPU about as much as a third of the matrix products.
    """
    if _tunes_allocator():
        for setting, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(setting, value)


@contextmanager
def returning_large_blocks(size: int) -> Iterator[None]:
    """Undo `keep_freed_memory` for blocks of `size` bytes and more, up to 32 MiB. That is slower, but none pile up."""
    if _tunes_allocator():
        for setting, value in ((_M_MMAP_MAX, 65536), (_M_MMAP_THRESHOLD, size)):
            ctypes.CDLL(None).mallopt(setting, value)
    try:
        yield
    finally:
        keep_freed_memory()


def release_freed_memory() -> None:
    """Give back what `keep_freed_memory` holds, once a model that will not come again is gone."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
