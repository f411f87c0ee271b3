"""tf.distribute, behind one small object."""

import functools
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pct_tf.errors import InputError
from pct_tf.training import detection, runtime
from pct_tf.training.aborts import explaining_abort
from pct_tf.training.batching import Layout


@dataclass(frozen=True)
class Devices:
    strategy: Any
    kind: str
    reason: str
    # False in all but the first of several worker processes.
    is_chief: bool = True
    # Have XLA compile each step, as on a GPU. TPUStrategy does that by itself, and on a CPU it is slower.
    uses_xla: bool = False

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def hardware(self) -> str:
        if self.kind != "cpu":
            return f"{self.replicas} x {self.kind}"
        cpuinfo = Path("/proc/cpuinfo")
        lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
        name = next((line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")), None)
        cores = runtime.usable_cores()
        return f"{cores} CPU core{'s' * (cores > 1)} ({name or platform.machine()})"

    def any_worker(self, flag: bool) -> bool:
        """Whether `flag` is set in any process. Each waits here until all have come."""
        if self.kind != "multi-worker":
            return flag
        import tensorflow as tf

        flags = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant(float(flag)))
        return bool(self.strategy.reduce("SUM", flags, axis=None) > 0)

    def training_layout(self, accumulation: int) -> Layout:
        return Layout(self.replicas, accumulation, fixed_shapes=self.kind == "tpu" or self.uses_xla)

    def prediction_layout(self) -> Layout:
        # Values for several replicas cannot be given a signature, so each new shape would be traced again.
        return Layout(self.replicas, fixed_shapes=self.kind == "tpu" or self.uses_xla or self.replicas > 1)


def load_tensorflow(strategy_name: str) -> None:
    """Import TensorFlow so that the named strategy can still be started later. A TPU must be prepared for first."""
    if detection.choose(strategy_name).kind == "tpu":
        detection.prepare_tpu()
    runtime.start_tensorflow()


def load_tensorflow_for_any_strategy() -> None:
    """For callers who name no strategy, such as one who builds a model by hand."""
    try:
        load_tensorflow("auto")
    except InputError:
        # The caller may mean to use the CPU. If not, starting the strategy says what the TPU lacks.
        load_tensorflow("cpu")


@functools.cache
def start_devices(name: str) -> Devices:
    """Import TensorFlow and set up the named strategy, once for the process."""
    choice = detection.choose(name)
    if choice.kind != name and choice.kind == "tpu":
        return start_devices("tpu")
    load_tensorflow(name)
    import tensorflow as tf

    if choice.kind == "tpu":
        with explaining_abort(f"error: the process ended while the TPU was starting. {runtime.GPU_ROUTE}"):
            return Devices(_tpu_strategy(tf), "tpu", choice.reason)
    gpus = tf.config.list_physical_devices("GPU")
    if choice.kind == "multi-worker":
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        return Devices(strategy, choice.kind, choice.reason, detection.is_chief(name), uses_xla=bool(gpus))
    if choice.kind == "gpu" and not gpus:
        raise InputError(f"TensorFlow sees no GPU. Check that nvidia-smi lists one. {detection.gpu_fix()}")
    if choice.kind == "auto" and not gpus:
        detection.refuse_unseen_gpu()
    if choice.kind == "cpu" and gpus:
        tf.config.set_visible_devices([], "GPU")
    kind = "gpu" if gpus and choice.kind != "cpu" else "cpu"
    reason = f"{choice.reason}, and TensorFlow sees {len(gpus) or 'no'} GPU" if name == "auto" else choice.reason
    logical = tf.config.list_logical_devices(kind.upper())
    strategy = tf.distribute.MirroredStrategy(logical) if len(logical) > 1 else tf.distribute.get_strategy()
    return Devices(strategy, kind, reason, uses_xla=kind == "gpu")


def _tpu_strategy(tf: Any) -> Any:
    try:
        # With no argument, the resolver may ask the cloud's metadata service, and wait for ever.
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu="local")
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except Exception as error:
        cause = str(error).strip().split("\n")[0]
        raise InputError(
            f"the TPU could not be started ({cause}). Stop any other process that holds it. {runtime.GPU_ROUTE}"
        ) from error


def bfloat16_is_faster() -> bool:
    """Whether the started devices multiply bfloat16 in hardware. Emulated, it is several times slower than float32."""
    import tensorflow as tf

    kinds = [kind for kind in ("tpu", "gpu") if tf.config.list_logical_devices(kind.upper())]
    return detection.precision_for([*kinds, "cpu"][0]) == "bfloat16"
