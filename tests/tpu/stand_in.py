"""A machine with a TPU, made of a CPU: TensorFlow's real TPUStrategy, with no libtpu, no real resolver and no network.

Everything that reaches into TensorFlow's private names is here. `install` runs as Python starts, from a .pth file of
the environment that conftest.py builds, so it reaches every child process too. There are two ways to run:

- By default, one replica computes. The ops that mark a TPU's part of a graph do nothing, and the CPU runs the rest.
  With STAND_IN_KILL_AT=N, the process is killed as it calls the TPU for the Nth time.
  With STAND_IN_LOG=FILE, the name of each function that a TPU would compile is added to that file.
- With STAND_IN_COMPILE=N, there are N replicas and nothing is computed. Each function that would run on the TPU is
  lowered instead, and gives random numbers. `LOWERED` says how that went for each.
"""

import fcntl
import functools
import importlib.abc
import importlib.machinery
import itertools
import json
import os
import re
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

LOWERED = []
_HOST = "/job:localhost/replica:0/task:0"
# The first is the TPU compiler's own first phase. The second needs libtpu, so XLA's lowering for a CPU stands in.
_BRIDGE = "tf-replicated-clustering-bridge-v2"
_TO_HLO = (
    "symbol-dce,tf-functional-control-flow-to-regions,inline,sccp,tf-shape-inference,canonicalize,"
    "tf-tensor-list-ops-decomposition,tf-shape-inference,"
    "xla-legalize-tf{device-type=XLA_CPU_JIT prefer-tf2xla=true use-tf2xla-fallback=true},"
    "canonicalize,tf-shape-inference"
)


def install(folder):
    """`folder` holds `pci`, a sysfs with one TPU chip, and `libtpu`, which is empty."""
    machine = _Machine(Path(folder))
    sys.modules["libtpu"] = SimpleNamespace(get_library_path=lambda: machine.library, __spec__=None)
    sys.meta_path.insert(0, machine)


class _Machine(importlib.abc.MetaPathFinder):
    """Changes two modules as they are imported, so that the product still decides when that happens."""

    def __init__(self, folder):
        self.pci, self.library = folder / "pci", str(folder / "libtpu")

    def find_spec(self, name, path, target=None):
        loader = {"tensorflow": self.load_tensorflow, "pct_tf.training.detection": self.load_detection}.get(name)
        if loader is None:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        spec.loader.exec_module = functools.partial(loader, spec.loader.exec_module)
        return spec

    def load_detection(self, execute, module):
        execute(module)
        module.PCI_DEVICES = self.pci

    def load_tensorflow(self, execute, module):
        for name in ("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", "TPU_LIBRARY_PATH"):
            if os.environ.get(name, self.library) != self.library:
                raise ImportError(f"{name} could load a real libtpu: {os.environ[name]}")
        execute(module)
        _forbid_real_resolver(module)
        # As on a real machine, TensorFlow has a TPU only if it was told of the plug-in before it was imported,
        # and only one process at a time can hold it.
        if "TF_PLUGGABLE_DEVICE_LIBRARY_PATH" in os.environ:
            fcntl.flock(os.open(self.library, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
            _add_tpu(module, int(os.environ.get("STAND_IN_COMPILE", 1)))
            (_lower_only if "STAND_IN_COMPILE" in os.environ else _compute_on_cpu)(module)


def _forbid_real_resolver(tf):
    from tensorflow.python.tpu.client import client

    def refuse(*arguments, **options):
        raise RuntimeError("a test must not build a real TPU resolver")

    tf.distribute.cluster_resolver.TPUClusterResolver.__init__ = client.Client.__init__ = refuse


def _add_tpu(tf, replicas):
    import numpy as np
    from tensorflow.python.distribute.tpu_strategy import TPUExtended

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * (replicas + 1))
    cores = [tf.config.LogicalDevice(f"{_HOST}/device:TPU:{index}", "TPU") for index in range(replicas)]
    cpus = [f"{_HOST}/device:CPU:{index + 1}" for index in range(replicas)]

    class LocalResolver(tf.distribute.cluster_resolver.ClusterResolver):
        def __init__(self, tpu=None):
            assert tpu == "local", "any other resolver may ask the cloud's metadata service"

        def cluster_spec(self):
            return tf.train.ClusterSpec({})

        def master(self, *arguments, **options):
            return ""

        def get_tpu_system_metadata(self):
            return SimpleNamespace(num_cores=replicas, num_hosts=1, num_of_cores_per_host=replicas, devices=cores)

    extend, list_devices = TPUExtended.__init__, tf.config.list_logical_devices

    def extend_on_cpus(self, *arguments, **options):
        extend(self, *arguments, **options)
        self._tpu_devices = np.array([[name] for name in cpus], dtype=object)
        self._device_input_worker_devices[self._host_device] = cpus

    def list_logical_devices(device_type=None):
        devices = [*list_devices("CPU")[:1], *cores]
        return [device for device in devices if device_type in (None, device.device_type)]

    TPUExtended.__init__ = extend_on_cpus
    tf.config.list_logical_devices = list_logical_devices
    tf.distribute.cluster_resolver.TPUClusterResolver = LocalResolver
    tf.config.experimental_connect_to_cluster = tf.tpu.experimental.initialize_tpu_system = lambda resolver: None


def _compute_on_cpu(tf):
    from tensorflow.python.tpu import tpu_replication
    from tensorflow.python.tpu.ops import tpu_ops

    tpu_replication._TPU_REPLICATE_ATTR = "_stand_in_replicate"
    tpu_ops.tpu_replicated_input = lambda inputs, name=None, **options: tf.identity(inputs[0], name=name)
    tpu_ops.tpu_replicated_output = lambda value, replicas, name=None: [tf.identity(value, name=name)]
    tpu_ops.cross_replica_sum = lambda value, *arguments, **options: tf.identity(value)
    tpu_ops.tpu_replicate_metadata = lambda **options: tf.no_op()
    tpu_ops.tpu_compilation_result = lambda: tf.constant("")
    calls = itertools.count(1)

    @functools.cache
    def compile_once(function):
        with open(os.environ.get("STAND_IN_LOG", os.devnull), "a") as log:
            print(function.graph.name, file=log)

    def call_unless_killed(function, call):
        compile_once(function)
        if str(next(calls)) == os.environ.get("STAND_IN_KILL_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        return call()

    _intercept_tpu_calls(tf, call_unless_killed)


def _lower_only(tf):
    # Initializing a real TPU does this. It lets the bridge send an op that the TPU lacks to the host.
    tf.config.set_soft_device_placement(True)

    def random_like(value):
        if value is None:
            return None
        return tf.cast(tf.random.uniform([size or 1 for size in value.shape]), value.dtype)

    @functools.cache
    def lower(function):
        LOWERED.append(_lower(tf, function))
        return tf.nest.map_structure(random_like, function.structured_outputs, expand_composites=True)

    _intercept_tpu_calls(tf, lambda function, call: lower(function))


def _intercept_tpu_calls(tf, instead):
    """Have `instead(function, call)` answer each call from Python of a traced function that uses the TPU."""
    from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction

    call_flat = ConcreteFunction._call_flat

    @functools.cache
    def uses_tpu(function):
        graph = function.graph.as_graph_def()
        nodes = itertools.chain(graph.node, *(each.node_def for each in graph.library.function))
        return any("_pivot_for_cluster" in node.attr for node in nodes)

    def intercepted(function, *arguments, **options):
        call = functools.partial(call_flat, function, *arguments, **options)
        return instead(function, call) if tf.executing_eagerly() and uses_tpu(function) else call()

    ConcreteFunction._call_flat = intercepted


def _lower(tf, function):
    """-> `faults`, a list of what would stop the function or slow it down on a TPU, and `hlo`, its device's program."""

    def run_passes(text, passes):
        result = tf.mlir.experimental.run_pass_pipeline(text, passes)
        assert result.startswith(("module", "#")), f"{function.name} failed in {passes}"
        return result

    # The bridge looks the host up among these when it has something to send there.
    cores = [device.name for device in tf.config.list_logical_devices("TPU")]
    devices = json.dumps([f"{_HOST}/device:CPU:0", f"{_HOST}/device:TPU_SYSTEM:0", *cores])
    try:
        text = tf.mlir.experimental.convert_function(_with_variable_shapes(function), pass_pipeline="")
        text = run_passes(
            text.replace("module attributes {", f"module attributes {{tf.devices = {devices}, ", 1), _BRIDGE
        )
        if on_host := re.findall(r"tf_device\.(?:launch|parallel_execute)|tf\.\w*Host\w*", text):
            return {"faults": [f"sent to the host: {name}" for name in sorted(set(on_host))], "hlo": ""}
        clusters = re.findall(r'"tf_device\.cluster_func".*?func = @(\w+)', text)
        if len(clusters) != 1:
            return {"faults": [f"{len(clusters)} clusters"], "hlo": ""}
        # With the cluster as the one public function, the host's part is dropped as dead code.
        text = text.replace("func.func @", "func.func private @").replace(f"private @{clusters[0]}(", "@main(")
        hlo = run_passes(text.replace(f"func = @{clusters[0]}}}", "func = @main}"), _TO_HLO)
    except tf.errors.OpError as error:
        return {"faults": [f"refused: {error.message[:2000]}"], "hlo": ""}
    faults = [f"not lowered: {name}" for name in sorted(set(re.findall(r'"(tf\.\w+)"', hlo)))]
    faults += [f"shape not fixed: {shape}" for shape in sorted(set(re.findall(r"tensor<[\dx]*[?*][\w?]*", hlo)))]
    return {"faults": faults, "hlo": hlo}


def _with_variable_shapes(function):
    """A TPU learns its variables' shapes when it first runs the function. Here they must be written in."""
    from tensorflow.python.eager.context import context
    from tensorflow.python.ops.handle_data_util import get_resource_handle_data

    definition = type(function.function_def).FromString(function.function_def.SerializeToString())
    for index, argument in enumerate(function.inputs):
        for held in get_resource_handle_data(argument).shape_and_type if argument.dtype == "resource" else ():
            definition.arg_attr[index].attr["_handle_dtypes"].list.type.append(held.dtype)
            definition.arg_attr[index].attr["_handle_shapes"].list.shape.append(held.shape)
    definition.signature.name += "_with_shapes"
    context().add_function_def(definition)
    # The converter reads only the name, and finds the function among those that TensorFlow holds. It would first
    # print and parse all that it is given as text, which is slow, and fails on some constants.
    return SimpleNamespace(function_def=type(definition)(signature={"name": definition.signature.name}))
