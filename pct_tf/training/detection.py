"""Choosing the devices, and what a TPU needs before TensorFlow is imported. No TensorFlow, and no network."""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from pct_tf.errors import InputError, option
from pct_tf.training.runtime import cpu_has_bfloat16, library_versions

PCI_DEVICES = Path("/sys/bus/pci/devices")
_GOOGLE = "0x1ae0"
_TPU_DEVICES = {"0x0027", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"}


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


def query_gpus(field: str) -> list[str]:
    """What nvidia-smi says of each GPU, such as its `name`. Empty where it is missing or does not work."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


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


def device_kind(strategy: str) -> str:
    """Tell without TensorFlow whether a strategy will compute on a `tpu`, a `gpu` or the `cpu`."""
    if (kind := choose(strategy).kind) in ("tpu", "gpu", "cpu"):
        return kind
    return "gpu" if _unhidden_gpus() else "cpu"


def fast_precision(strategy: str = "auto") -> str:
    """The precision that the strategy's devices have fast matrix products for."""
    return precision_for(device_kind(strategy))


def precision_for(kind: str) -> str:
    if kind != "gpu":
        return "bfloat16" if kind == "tpu" or cpu_has_bfloat16() else "float32"
    # A T4 or V100 has compute capability 7.x, and an A100 or L4 has 8.x.
    capability = min((float(each) for each in query_gpus("compute_cap") if each[:1].isdigit()), default=0)
    return "bfloat16" if capability >= 8 else "float16" if capability >= 7 else "float32"


def _unhidden_gpus() -> list[str]:
    return [] if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") else query_gpus("name")


def check_precision(strategy: str, precision: str) -> None:
    """Refuse to train in a precision that the devices cannot train in."""
    if precision == "float16" and choose(strategy).kind == "tpu":
        raise InputError(
            f"a TPU cannot train in float16, which needs loss scaling. Pass {option('precision', 'bfloat16')}. "
            "A run that began in float16 can be resumed on a GPU."
        )


def refuse_unseen_gpu() -> None:
    """For when TensorFlow sees no GPU. If the machine has one, a run would take days on the CPU instead of hours."""
    if names := _unhidden_gpus():
        raise InputError(
            f"this machine has a GPU ({names[0]}), but TensorFlow does not see it. {gpu_fix()} "
            f"If you mean to use the CPU, pass {option('strategy', 'cpu')}."
        )


def gpu_fix() -> str:
    # Pinned, so that pip leaves TensorFlow at the version that tf-keras and tensorflow-text match.
    version = library_versions().get("tensorflow")
    requirement = f"tensorflow[and-cuda]=={version}" if version else "tensorflow[and-cuda]"
    return f"Install its CUDA libraries with `pip install '{requirement}'`; TF_CPP_MIN_LOG_LEVEL=0 shows what it lacks."


def tpu_fix() -> str:
    return (
        "Build the TPU environment with `python colab/setup_environment.py` (Python 3.12, tensorflow-tpu 2.19.1) and "
        f"run pct from it, or pass {option('strategy', 'cpu')} if you mean to use the CPU."
    )


def is_chief(strategy: str) -> bool:
    """Whether this process writes the run. Of several workers, only the first does."""
    return strategy != "multi-worker" or worker_index() == 0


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
        raise InputError(f"this machine has a TPU, but tensorflow-tpu is not installed. {tpu_fix()}")
    if "tensorflow" in sys.modules and "TF_PLUGGABLE_DEVICE_LIBRARY_PATH" not in os.environ:
        raise InputError("TensorFlow was imported before the TPU was set up. Restart Python, and call pct_tf first.")
    if "transformers" in sys.modules and "FORCE_TF_AVAILABLE" not in os.environ:
        raise InputError("transformers was imported before the TPU was set up. Restart Python, and call pct_tf first.")
    try:
        library = importlib.import_module("libtpu").get_library_path()
    except ImportError as error:
        raise InputError(f"this machine has a TPU, but libtpu is not installed. {tpu_fix()}") from error
    bridge, flags = "--tf_mlir_enable_mlir_bridge=true", os.environ.get("TF_XLA_FLAGS", "")
    os.environ.update(
        TPU_NAME="local",
        PJRT_DEVICE="TPU",
        NEXT_PLUGGABLE_DEVICE_USE_C_API="true",
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=library,
        # libtpu keeps an inherited value, and Colab's and Kaggle's name a newer build than this TensorFlow's.
        TPU_LIBRARY_PATH=library,
        TF_XLA_FLAGS=flags if bridge in flags else f"{flags} {bridge}".strip(),
    )
