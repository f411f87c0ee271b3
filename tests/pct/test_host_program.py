"""The library inside somebody's program: under that program's strategy, and with its settings left alone."""

import os
import re
import subprocess
import sys

import pytest

from tests import processes, tiny

pytestmark = pytest.mark.slow

UNDER_A_STRATEGY = """
import sys, numpy as np, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
alone, mirrored, strategy = {}, {}, tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
exec(sys.argv[1].replace("runs/", "alone/"), alone)
with strategy.scope():
    exec(sys.argv[1], mirrored)
np.testing.assert_allclose(mirrored["logits"], alone["logits"], atol=1e-4)

# A dataset that was made for one device.
import pct_tf, tf_keras
with strategy.scope():
    model = pct_tf.PCTModel.from_pretrained(sys.argv[2], prompt="authors")
    model.compile(tf_keras.optimizers.legacy.Adam(2e-5))
dataset = pct_tf.make_dataset("pairs.csv", model=sys.argv[2], prompt="authors")
model.fit(dataset, epochs=3, validation_data=dataset)
logits = model.predict(pct_tf.make_dataset("new.csv", model=sys.argv[2], prompt="authors", training=False))
np.testing.assert_allclose(logits, alone["logits"], atol=1e-4)
"""
HOST = """
import ctypes, logging, os, sys
import tensorflow as tf, tf_keras, transformers.modeling_tf_utils

def state():
    class Heap(ctypes.Structure):
        _fields_ = [(f"field_{number}", ctypes.c_size_t) for number in range(10)]
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = Heap
    before, block = libc.mallinfo2().field_3, bytearray(2**30)
    return {
        "maps large blocks": libc.mallinfo2().field_3 > before,
        "TF32": tf.config.experimental.tensor_float_32_execution_enabled(),
        "variables": dict(os.environ),
        "loggers": [(each.level, list(each.filters)) for each in map(logging.getLogger, ("tensorflow", "absl"))],
    }

before = state()
import pct_tf
pct_tf.PCTModel
pct_tf.train("xnli", train="pairs.csv", model=sys.argv[1], epochs=1, out="run").predict("new.csv")
assert state() == before, state()

from pct_tf.cli.main import main
main(["predict", "run", "new.csv"])
assert before["maps large blocks"] and not state()["maps large blocks"]
"""


def run(folder, *arguments):
    tiny.labelled(tiny.make_pairs(35)).to_csv(folder / "pairs.csv", index=False)
    tiny.labelled(tiny.make_pairs(7, start=50)).drop(columns="label").to_csv(folder / "new.csv", index=False)
    ours = ("PCT_KEEP_FREED_MEMORY", "TF_CPP_MIN_LOG_LEVEL", "TRANSFORMERS_VERBOSITY", "USE_TF")
    variables = {name: value for name, value in os.environ.items() if name not in ours}
    done = subprocess.run([sys.executable, "-c", *arguments], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_the_docs_keras_example_gives_the_same_answers_on_two_replicas(tiny_model, tmp_path):
    page = (processes.CHECKOUT / "docs/reference.md").read_text()
    (program,) = (block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "make_dataset" in block)
    run(tmp_path, UNDER_A_STRATEGY, program.replace("FacebookAI/xlm-roberta-base", str(tiny_model)), tiny_model)


@pytest.mark.skipif(sys.platform != "linux", reason="the allocator is glibc's")
def test_training_and_predicting_leave_the_programs_settings_alone(tiny_model, tmp_path):
    run(tmp_path, HOST, tiny_model)
