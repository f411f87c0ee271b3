"""A GPU's path, computed on the CPU: every step compiled by XLA, with fixed shapes."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import pct_tf
from pct_tf.training.strategy import start_devices
from tests import processes, tiny

ROWS = tiny.labelled(tiny.make_pairs(21))
OPTIONS = {"preset": "paper-fullshot", "batch_size": 8, "learning_rate": 0.001, "clip_norm": 1.0}
# Two logical CPUs that TensorFlow is said to see as GPUs.
TWO_GPUS = """
from pct_tf.training.runtime import start_tensorflow
start_tensorflow()
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
logical = tf.config.list_logical_devices("CPU")
tf.config.list_physical_devices = lambda kind=None: [cpu]
tf.config.list_logical_devices = lambda kind=None: logical if kind == "GPU" else []
"""


@pytest.fixture(scope="module")
def plain(tiny_model, tmp_path_factory):
    return pct_tf.train("xnli", train=ROWS, model=tiny_model, out=tmp_path_factory.mktemp("plain"), **OPTIONS)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_one_gpu_compiles_the_whole_step_and_prediction_once_each(plain, tiny_model, tmp_path, monkeypatch, precision):
    with monkeypatch.context() as patch:
        patch.setattr(tf.config, "list_physical_devices", lambda kind: ["a GPU"])
        patch.setattr(tf.config, "list_logical_devices", lambda kind: ["a GPU"])
        gpu = start_devices.__wrapped__("gpu")
    assert gpu == dataclasses.replace(gpu, kind="gpu", uses_xla=True)
    monkeypatch.setattr("pct_tf.runs.train.start_devices", lambda name: gpu)
    monkeypatch.setattr("pct_tf.backbone.transformer_model.cpu_only", lambda: False)
    compiled, function = {}, tf.function

    def recording(*arguments, **options):
        made = function(*arguments, **options)
        if options.get("jit_compile"):
            compiled[made.python_function.__name__] = made
        return made

    monkeypatch.setattr(tf, "function", recording)
    options = {**OPTIONS, "precision": precision, "accumulation": 2}
    run = pct_tf.train("xnli", train=ROWS, model=tiny_model, out=tmp_path, **options)
    answers = run.predict(ROWS).filter(like="probability_")
    run.predict(ROWS[:2])
    assert {name: each.experimental_get_tracing_count() for name, each in compiled.items()} == {
        "train_step": 1,
        "of_part": 1,
    }
    for each in compiled.values():
        (traced,) = each._list_all_concrete_functions()
        assert all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(traced.structured_input_signature))
    if precision == "float32":
        np.testing.assert_allclose(answers, plain.predict(ROWS).filter(like="probability_"), atol=1e-4)
        assert tiny.largest_difference(run.path, plain.path) < 5e-5
    else:  # it skips its first steps, while the loss scale falls
        ours, theirs = (pd.read_csv(each.path / "history.csv")["loss"] for each in (run, plain))
        assert ours[0] == pytest.approx(theirs[0], rel=0.06)
        assert tiny.largest_difference(run.path, plain.path) < 0.01
        start = tiny.load_file(tiny_model / "model.safetensors")["lm_head.dense.bias"]
        assert np.abs(tiny.run_weights(run.path)["lm_head.dense.bias"] - start).max() > 1e-4


@pytest.mark.slow
def test_two_gpus_compile_their_gradients_and_reach_the_same_weights(plain, tiny_model, tmp_path):
    ROWS.to_csv(tmp_path / "pairs.csv", index=False)
    flags = [word for name, value in OPTIONS.items() for word in ("--" + name.replace("_", "-"), value)]
    files = [
        "--model",
        tiny_model,
        "--train",
        tmp_path / "pairs.csv",
        "--dev",
        tmp_path / "pairs.csv",
        "--out",
        tmp_path / "run",
    ]
    dump = f"--xla_dump_to={tmp_path / 'xla'} --xla_dump_hlo_as_text"
    result = processes.pct("train", "--task", "xnli", *files, *flags, before=TWO_GPUS, XLA_FLAGS=dump)
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "run/run.json").read_text())["hardware"] == "2 x gpu"
    assert list(tmp_path.glob("xla/*batch_gradients*")) and list(tmp_path.glob("xla/*of_part*"))
    assert tiny.largest_difference(tmp_path / "run", plain.path) < 5e-5
