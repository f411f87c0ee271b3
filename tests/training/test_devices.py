"""Device detection against a made-up sysfs, and the TPU's set-up against stand-ins. No real TPU library is loaded."""

import os
import sys
from types import SimpleNamespace

import pytest

import pct_tf
from pct_tf import InputError
from pct_tf.cli.main import main
from pct_tf.training import detection, runtime, strategy
from tests.training.programs import write_nvidia_smi

VARIABLES = (
    "TPU_NAME",
    "PJRT_DEVICE",
    "NEXT_PLUGGABLE_DEVICE_USE_C_API",
    "TF_PLUGGABLE_DEVICE_LIBRARY_PATH",
    "TF_XLA_FLAGS",
    "TPU_LIBRARY_PATH",
)
start_devices = strategy.start_devices.__wrapped__


@pytest.fixture
def bus(tmp_path, monkeypatch):
    monkeypatch.setattr(detection, "PCI_DEVICES", tmp_path)

    def add(vendor, device):
        folder = tmp_path / f"0000:00:{len(list(tmp_path.iterdir())):02}.0"
        folder.mkdir()
        (folder / "vendor").write_text(f"{vendor}\n")
        if device:
            (folder / "device").write_text(f"{device}\n")

    return add


@pytest.fixture
def stand_ins(bus, monkeypatch):
    """A machine with a TPU, whose libtpu and TensorFlow only write down what they are asked."""
    calls = []

    def recording(name, result=None):
        return lambda *arguments, **options: calls.append((name, *arguments, *options.items())) or result

    tensorflow = SimpleNamespace(
        distribute=SimpleNamespace(
            cluster_resolver=SimpleNamespace(TPUClusterResolver=recording("resolve", "resolver")),
            TPUStrategy=recording("strategy", SimpleNamespace(num_replicas_in_sync=8)),
        ),
        config=SimpleNamespace(experimental_connect_to_cluster=recording("connect")),
        tpu=SimpleNamespace(experimental=SimpleNamespace(initialize_tpu_system=recording("initialize"))),
    )

    def start_tensorflow():
        calls.append(("import", {name: os.environ.get(name) for name in VARIABLES}))
        sys.modules["tensorflow"] = tensorflow

    bus("0x1ae0", "0x0063")
    monkeypatch.setattr(os, "environ", {"TF_XLA_FLAGS": "--mine", "TPU_LIBRARY_PATH": "inherited.so"})
    for name in ("tensorflow", "transformers"):
        monkeypatch.setitem(sys.modules, name, None)
        del sys.modules[name]
    monkeypatch.setitem(sys.modules, "libtpu", SimpleNamespace(get_library_path=lambda: "stand-in.so"))
    monkeypatch.setattr(detection, "library_versions", lambda: {"tensorflow-tpu": "2.19.1"})
    monkeypatch.setattr(runtime, "start_tensorflow", start_tensorflow)
    monkeypatch.setattr(strategy, "start_devices", start_devices)
    return SimpleNamespace(calls=calls, tensorflow=tensorflow)


def test_only_googles_tpu_devices_count(bus):
    bus("0x1ae0", "0x0042")  # Google's network card
    bus("0x10de", "0x0063")
    bus("0x1ae0", None)
    assert detection.choose("auto").kind == "auto"
    with pytest.raises(InputError, match="no TPU"):
        detection.choose("tpu")
    for device in ("0x0027", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"):
        bus("0x1ae0", device)
    assert detection.choose("auto") == detection.Choice("tpu", "the PCI bus has 6 TPU chips")
    assert detection.choose("cpu").kind == "cpu"


def test_variables_are_set_before_the_import_and_the_calls_come_in_order(stand_ins):
    found = start_devices("auto")
    values = ("local", "TPU", "true", "stand-in.so", "--mine --tf_mlir_enable_mlir_bridge=true", "stand-in.so")
    assert stand_ins.calls == [
        ("import", dict(zip(VARIABLES, values, strict=True))),
        ("resolve", ("tpu", "local")),
        ("connect", "resolver"),
        ("initialize", "resolver"),
        ("strategy", "resolver"),
    ]
    assert (found.hardware, found.training_layout(2).micro_batches) == ("8 x tpu", 16)
    assert found.training_layout(1).fixed_shapes and found.prediction_layout().fixed_shapes


def test_importing_the_model_class_prepares_for_a_tpu_and_starts_none(stand_ins, monkeypatch):
    monkeypatch.setitem(sys.modules, "pct_tf.pct.model", SimpleNamespace(PCTModel="the class"))
    assert pct_tf.PCTModel == "the class"
    assert [(name, variables["TPU_NAME"]) for name, variables in stand_ins.calls] == [("import", "local")]
    assert start_devices("auto").kind == "tpu"


def test_a_tpu_without_its_tensorflow_does_not_stop_the_import(stand_ins, monkeypatch):
    monkeypatch.setitem(sys.modules, "pct_tf.pct.model", SimpleNamespace(PCTModel="the class"))
    monkeypatch.setattr(detection, "library_versions", lambda: {"tensorflow": "2.22.0"})
    assert pct_tf.PCTModel == "the class"
    assert [(name, variables["TPU_NAME"]) for name, variables in stand_ins.calls] == [("import", None)]


def test_a_tpu_without_its_tensorflow_is_an_error_and_never_the_cpu(stand_ins, monkeypatch):
    monkeypatch.setattr(detection, "library_versions", lambda: {"tensorflow": "2.22.0"})
    with pytest.raises(InputError, match=r"tensorflow-tpu is not installed.*setup_environment"):
        start_devices("auto")
    assert not stand_ins.calls


def test_a_tpu_that_fails_to_start_gives_the_cause_and_the_fix(stand_ins):
    def fail(resolver):
        raise RuntimeError("No TPU platform found")

    stand_ins.tensorflow.tpu.experimental.initialize_tpu_system = fail
    with pytest.raises(InputError, match=r"No TPU platform found.*use a GPU"):
        start_devices("tpu")


@pytest.mark.parametrize("library", ["tensorflow", "transformers"])
def test_a_library_imported_too_early_is_named(stand_ins, library):
    sys.modules[library] = SimpleNamespace()
    with pytest.raises(InputError, match=f"(?i){library} was imported before"):
        start_devices("tpu")


def test_float16_is_refused_on_a_tpu_before_any_file_is_read_or_written(stand_ins, tiny_model, tmp_path, capsys):
    with pytest.raises(InputError, match=r"float16.*precision='bfloat16'"):
        pct_tf.train("xnli", data_dir=tmp_path / "none", out=tmp_path / "run", model=tiny_model, precision="float16")
    assert main(["doctor", "--precision", "float16"]) == 2
    assert "--precision bfloat16" in capsys.readouterr().err
    assert not stand_ins.calls and not (tmp_path / "run").exists()
    detection.check_precision("auto", "bfloat16")
    detection.check_precision("cpu", "float16")


def test_a_gpu_that_tensorflow_does_not_see_is_an_error_unless_the_cpu_is_meant(tmp_path, monkeypatch):
    import tensorflow as tf

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert start_devices("auto").kind == "cpu"
    write_nvidia_smi(tmp_path, "NVIDIA-SMI has failed", status=9)
    assert start_devices("auto").kind == "cpu"
    write_nvidia_smi(tmp_path, "Tesla T4")
    with pytest.raises(InputError, match=r"Tesla T4.*tensorflow\[and-cuda\].*strategy='cpu'"):
        start_devices("auto")
    assert start_devices("cpu").kind == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert start_devices("auto").kind == "cpu"


def test_xla_is_told_not_to_round_a_float32_product():
    runtime.start_tensorflow()
    import tensorflow as tf

    square = tf.ones((4, 4))
    product = tf.function(lambda left, right: left @ right, jit_compile=True)
    with runtime.exact_float32():
        assert "operand_precision={highest,highest}" in product.experimental_get_compiler_ir(square, square)("hlo")
    assert tf.config.experimental.tensor_float_32_execution_enabled()


def test_a_missing_gpu_or_cluster_is_an_error(monkeypatch):
    import tensorflow as tf

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    with pytest.raises(InputError, match="sees no GPU"):
        start_devices("gpu")
    monkeypatch.delenv("TF_CONFIG", raising=False)
    with pytest.raises(InputError, match="TF_CONFIG"):
        start_devices("multi-worker")


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        ({"tensorflow": "2.20.0", "tf-keras": "2.22.0"}, r"tf-keras==2\.20\.\*"),
        ({"tensorflow": "2.20.0", "transformers": "5.1.0"}, "transformers 5"),
    ],
)
def test_mismatched_libraries_are_named(versions, message):
    with pytest.raises(InputError, match=message):
        runtime.check_versions(versions)
