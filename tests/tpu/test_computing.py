"""The paper's run, computed under TPUStrategy with one replica, against the same run on the plain CPU."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from tests import tiny
from tests.processes import CHECKOUT

pytestmark = pytest.mark.tpu

EXPORT = """
import sys
import pct_tf
pct_tf.PCTModel  # imports TensorFlow before the strategy starts
run = pct_tf.load(sys.argv[1], strategy="tpu")
run.export(sys.argv[2] + "/savedmodel", to="savedmodel")
run.export(sys.argv[2] + "/huggingface", to="huggingface")
"""
BY_HAND = """
import os, sys, numpy as np
from pct_tf.training.strategy import start_devices
os.chdir(sys.argv[1])
on_tpu, on_cpu = {}, {}
with start_devices("tpu").strategy.scope():
    exec(sys.argv[2], on_tpu)
exec(sys.argv[2].replace("runs/", "plain/"), on_cpu)
np.testing.assert_allclose(on_tpu["logits"], on_cpu["logits"], atol=1e-4)
"""


@pytest.fixture(scope="module")
def fullshot(machine, tiny_model, tiny_data):
    # 24 pairs in batches of 10: three steps an epoch, the last one short.
    flags = "--seeds 1 --epochs 3 --batch-size 10 --accumulation 2 --learning-rate 0.001 --precision float32"
    script = ["experiments/run_fullshot.py", "--model", tiny_model, "--data-dir", tiny_data, *flags.split()]

    def run(out, *more, **options):
        result = machine.run(*script, "--out", out, *more, **options)
        result.folder = next(out.glob("*/run.json")).parent
        return result

    return run


@pytest.fixture(scope="module")
def on_tpu(fullshot, tmp_path_factory):
    return fullshot(tmp_path_factory.mktemp("tpu"))


def hardware(run):
    return json.loads((run.folder / "run.json").read_text())["hardware"]


def table(run):
    """The printed accuracy in each language."""
    return run.stdout.split("Accuracy by language\n")[1].split("\n\n")[0].split()


def probabilities(run):
    return pd.read_csv(next(run.folder.glob("evaluations/*.csv"))).filter(like="probability_").to_numpy()


def test_the_doctor_passes_whatever_libtpu_the_machine_names(machine, tmp_path):
    assert "1 x tpu" in machine.run("-m", "pct_tf", "doctor", TPU_LIBRARY_PATH=tmp_path / "newer").stdout


def test_the_papers_run_goes_from_data_to_table_as_on_the_cpu(on_tpu, fullshot, tiny_model, tmp_path):
    on_cpu = fullshot(tmp_path, "--strategy", "cpu")
    assert hardware(on_tpu) == "1 x tpu" and "CPU" in hardware(on_cpu)
    # The keys' biases differ most: their gradient is only rounding error, which Adam scales up.
    assert tiny.largest_difference(on_tpu.folder, on_cpu.folder) < 1e-4
    start, end = tiny.load_file(tiny_model / "model.safetensors"), tiny.run_weights(on_tpu.folder)
    assert np.abs(end["lm_head.dense.bias"] - start["lm_head.dense.bias"]).max() > 1e-3
    assert len(probabilities(on_tpu)) == 15 * 12
    np.testing.assert_allclose(probabilities(on_tpu), probabilities(on_cpu), atol=1e-4)
    assert "sw" in table(on_tpu) and table(on_tpu) == table(on_cpu)


def test_a_killed_run_resumes_to_the_same_weights(on_tpu, fullshot, tmp_path):
    killed = fullshot(tmp_path, "--checkpoint-every", 2, "--steps-per-call", 1, status=2, STAND_IN_KILL_AT=6)
    assert "The same command resumes" in killed.stderr
    resumed = fullshot(tmp_path)
    assert "resuming at step 4 of 9" in resumed.stderr
    assert tiny.largest_difference(resumed.folder, on_tpu.folder) < 1e-6
    assert table(resumed) == table(on_tpu)


def test_an_export_from_the_tpu_runs_without_one(on_tpu, machine, tiny_data, tmp_path):
    machine.run("-c", EXPORT, on_tpu.folder, tmp_path)
    exported, kept = tiny.load_file(tmp_path / "huggingface" / "model.safetensors"), tiny.run_weights(on_tpu.folder)
    np.testing.assert_array_equal(exported["lm_head.dense.weight"], kept["lm_head.dense.weight"])

    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    pairs = pd.read_parquet(next(tiny_data.glob("xnli/en/test-*"))).assign(language="en").drop(columns="label")
    model = tf.saved_model.load(str(tmp_path / "savedmodel" / "1"))
    answers = model.signatures["serving_default"](**{name: tf.constant(list(pairs[name])) for name in pairs})
    scored = pd.read_csv(next(on_tpu.folder.glob("evaluations/*.csv"))).query("group == 'en'")
    np.testing.assert_allclose(answers["probabilities"], scored.filter(like="probability_"), atol=1e-4)


def test_a_few_shot_table_compiles_once_a_recipe_and_gives_each_run_its_own_weights(
    machine, tiny_model, tiny_data, tmp_path
):
    script = ["experiments/run_fewshot.py", "--model", tiny_model, "--data-dir", tiny_data, "--epochs", 2]
    script += ["--languages", "en", "--precision", "float32", "--learning-rate", 0.001]
    whole = [
        "--method",
        "pct,sp",
        "--published-recipes",
        "--shots",
        "3,16",
        "--seeds",
        "1,2",
        "--out",
        tmp_path / "all",
    ]
    machine.run(*script, *whole, STAND_IN_LOG=tmp_path / "compiled")
    assert len(list(tmp_path.glob("all/*/model"))) == 12
    assert sorted((tmp_path / "compiled").read_text().split()) == ["of_parts"] * 3 + ["several_steps"] * 3

    machine.run(*script, "--method", "sp", "--shots", 16, "--seeds", 2, "--out", tmp_path / "one")
    (alone,) = tmp_path.glob("one/*")
    assert tiny.largest_difference(alone, tmp_path / "all" / alone.name) < 1e-4
    assert tiny.largest_difference(alone, tmp_path / "all" / alone.name.replace("seed2", "seed1")) > 1e-2


def test_the_plan_measures_the_tpu_and_takes_bfloat16(machine, tmp_path):
    plan = machine.run("experiments/reproduce.py", "--dry-run", "--tables", 9, "--out", tmp_path).stdout
    assert "25 runs on 1 x tpu will take about" in plan and plan.count("bfloat16") == 25


def test_the_docs_keras_example_runs_under_the_tpus_strategy(machine, tiny_model, tmp_path):
    page = (CHECKOUT / "docs/reference.md").read_text()
    (program,) = (block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "make_dataset" in block)
    tiny.labelled(tiny.make_pairs(35)).to_csv(tmp_path / "pairs.csv", index=False)
    tiny.labelled(tiny.make_pairs(7, start=50)).to_csv(tmp_path / "new.csv", index=False)
    machine.run("-c", BY_HAND, tmp_path, program.replace("FacebookAI/xlm-roberta-base", str(tiny_model)))
