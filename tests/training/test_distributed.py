"""The same run on several logical CPU devices, and in two worker processes on loopback."""

import json
import socket

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import pct_tf
from pct_tf.training.datasets import distribute
from tests import processes, tiny

# Trains with the command's flags, and then scores PAIRS in the same process, on the same devices.
THEN_EVALUATE = """
from pct_tf.training.runtime import start_tensorflow
start_tensorflow()
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * {devices})
from pct_tf.cli.main import main
assert main() == 0
sys.argv[1:] = ["evaluate", {out!r}, "--test", {pairs!r}, "--strategy", {strategy!r}]
"""


@pytest.fixture(scope="module")
def start(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    # 21 pairs in batches of 16: on eight devices, the last batch leaves three with none.
    tiny.labelled(tiny.make_pairs(21)).to_csv(folder / "train.csv", index=False)
    tiny.labelled(tiny.make_pairs(5010, start=100)).to_csv(folder / "test.csv", index=False)
    flags = "--preset paper-fewshot --epochs 2 --batch-size 16 --learning-rate 0.001 --clip-norm 1 --l2 0.01"
    command = ["train", "--task", "xnli", "--model", tiny_model, "--train", folder / "train.csv", *flags.split()]

    def start_run(out, devices=1, strategy="cpu", flags=(), **variables):
        before = THEN_EVALUATE.format(devices=devices, out=str(out), pairs=str(folder / "test.csv"), strategy=strategy)
        words = [*command, "--dev", folder / "train.csv", "--out", out, "--strategy", strategy, *flags]
        return processes.start(*words, before=before, **variables)

    return start_run


@pytest.fixture(scope="module")
def single(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("single")
    result = processes.finish(start(folder))
    assert result.returncode == 0, result.stderr
    return folder


def history(folder, column):
    return pd.read_csv(folder / "history.csv")[column].dropna().to_numpy()


def assert_same_run(folder, single, tiny_model):
    assert tiny.largest_difference(folder, single) < 2e-5
    moved = (
        tiny.run_weights(single)["lm_head.dense.bias"]
        - tiny.load_file(tiny_model / "model.safetensors")["lm_head.dense.bias"]
    )
    assert np.abs(moved).max() > 5e-4
    ours, theirs = (
        pd.read_csv(next(each.glob("evaluations/*.csv"))).filter(like="probability_") for each in (folder, single)
    )
    assert len(ours) == 5010
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    np.testing.assert_allclose(history(folder, "dev_loss"), history(single, "dev_loss"), rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "flags"), [(2, ["--accumulation", "2"]), (8, [])])
def test_logical_devices_reach_the_same_weights(start, single, tiny_model, tmp_path, devices, flags):
    result = processes.finish(start(tmp_path, devices, flags=flags))
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "run.json").read_text())["replicas"] == devices
    assert_same_run(tmp_path, single, tiny_model)
    np.testing.assert_allclose(history(tmp_path, "loss"), history(single, "loss"), rtol=1e-4)


@pytest.mark.slow
def test_a_read_out_of_deberta_is_the_same_on_two_devices(start, tiny_nli, tmp_path):
    flags = ["--method", "nli", "--model", tiny_nli, "--keep", "last"]
    for process in [start(tmp_path / str(devices), devices, flags=flags) for devices in (1, 2)]:
        result = processes.finish(process)
        assert result.returncode == 0, result.stderr
    one, two = (pd.read_csv(next(tmp_path.glob(f"{n}/evaluations/*.csv"))).filter(like="probability_") for n in (1, 2))
    np.testing.assert_allclose(one, two, atol=1e-3)


@pytest.mark.slow
def test_two_workers_reach_the_same_weights(start, single, tiny_model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in (0, 1)]
    workers = [start(tmp_path, strategy="multi-worker", TF_CONFIG=config) for config in configs]
    try:
        results = [processes.finish(worker) for worker in workers]
    finally:
        workers[1].kill()
    assert [result.returncode for result in results] == [0, 0], [result.stderr for result in results]
    assert json.loads((tmp_path / "run.json").read_text())["replicas"] == 2
    assert_same_run(tmp_path, single, tiny_model)
    # Workers take an epoch's two steps in one call, and log the mean over its pairs. The short batch came last.
    first_epoch = np.average(history(single, "loss")[:2], weights=[16, 5])
    assert history(tmp_path, "loss")[0] == pytest.approx(first_epoch, rel=1e-4)


def test_the_distributed_dataset_holds_only_numbers_of_fixed_shape(tiny_model):
    rows = tiny.labelled(tiny.make_pairs(21))
    dataset = pct_tf.make_dataset(rows, model=tiny_model, batch_size=8, parts=2, fixed_shapes=True)
    specs = distribute(tf.distribute.get_strategy(), dataset).element_spec
    assert len(specs) == 7
    assert all(type(spec) is tf.TensorSpec and spec.shape.is_fully_defined() for spec in specs.values())
    assert {spec.dtype for spec in specs.values()} == {tf.int32, tf.float32}
