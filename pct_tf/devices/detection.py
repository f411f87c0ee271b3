"""Choosing the devices, and what a TPU needs before TensorFlow is imported. No TensorFlow, and no network."""

import importlib
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from pct_tf.devices.runtime import library_versions
from pct_tf.errors import InputError

PCI_DEVICES = Path("/sys/bus/pci/devices")
_GOOGLE = "0x1ae0"
_TPU_DEVICES = {"0x0027", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"}
TPU_FIX = (
    "Build the TPU environment with `python colab/setup_environment.py` (Python 3.12, tensorflow-tpu 2.19.1) and "
    "run pct from it, or pass --strategy cpu if you mean to use the CPU."
)


@dataclass(frozen=True)
class Choice:
    # "tpu", "multi-worker", "gpu", "cpu", or "auto" when only TensorFlow can tell whether there is a GPU.
    kind: str
    reason: str


def count_tpu_chips() -> int:
    """From sysfs alone: asking TensorFlow or libtpu can query the cloud's metadata service, with no timeout."""

    def read(path: Path) -> str:
        try:
            return path.read_text().strip().lower()
        except OSError:
            return ""

    devices = PCI_DEVICES.glob("*")
    return sum(read(device / "vendor") == _GOOGLE and read(device / "device") in _TPU_DEVICES for device in devices)


def choose(strategy: str) -> Choice:
    if strategy == "multi-worker":
        worker_index()
    if strategy not in ("auto", "tpu"):
        return Choice(strategy, "it was asked for")
    if chips := count_tpu_chips():
        return Choice("tpu", f"the PCI bus has {chips} TPU chip{'s' * (chips > 1)}")
    if strategy == "tpu":
        raise InputError("this machine has no TPU. In Colab, choose one under Runtime > Change runtime type.")
    return Choice("auto", "the PCI bus has no TPU")


def worker_index() -> int:
    """This process's place in the cluster of TF_CONFIG. Worker 0 writes the run."""
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        index = int(config["task"]["index"])
        if set(config["cluster"]) == {"worker"} and 0 <= index < len(config["cluster"]["worker"]):
            return index
    except (KeyError, TypeError, ValueError):
        pass
    example = {"cluster": {"worker": ["HOST0:PORT", "HOST1:PORT"]}, "task": {"type": "worker", "index": 0}}
    raise InputError(f"--strategy multi-worker needs each process's TF_CONFIG variable, like {json.dumps(example)}")


def prepare_tpu() -> None:
    """Point TensorFlow at the local TPU's plug-in. It reads these variables once, when it is imported."""
    if "tensorflow-tpu" not in library_versions():
        raise InputError(f"this machine has a TPU, but tensorflow-tpu is not installed. {TPU_FIX}")
    if "tensorflow" in sys.modules and "TF_PLUGGABLE_DEVICE_LIBRARY_PATH" not in os.environ:
        raise InputError("TensorFlow was imported before the TPU was set up. Restart Python, and call pct_tf first.")
    try:
        library = importlib.import_module("libtpu").get_library_path()
    except ImportError as error:
        raise InputError(f"this machine has a TPU, but libtpu is not installed. {TPU_FIX}") from error
    bridge, flags = "--tf_mlir_enable_mlir_bridge=true", os.environ.get("TF_XLA_FLAGS", "")
    os.environ.update(
        TPU_NAME="local",
        PJRT_DEVICE="TPU",
        NEXT_PLUGGABLE_DEVICE_USE_C_API="true",
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=library,
        TF_XLA_FLAGS=flags if bridge in flags else f"{flags} {bridge}".strip(),
    )
