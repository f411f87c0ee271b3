"""Trains and predicts with every method on a machine that only lowers, and writes what came of each function.

python -m tests.tpu.lower_steps FOLDER
"""

import json
import sys
from pathlib import Path

import pct_tf
from pct_tf.tasks.method import METHODS
from pct_tf.training.strategy import start_devices
from tests import tiny
from tests.tpu import stand_in
from tests.word_vectors import made_up

# A method's own name gives it its default recipe for few pairs.
RUNS = {name: {"method": name} for name in METHODS} | {
    "pct": {"preset": "paper-fullshot"},
    "fewshot": {"preset": "fewshot"},
    "nli": {"method": "nli", "model": "classifier"},
    "deberta": {"preset": "paper-fullshot", "model": "deberta"},
    "bert": {"preset": "paper-fullshot", "model": "bert"},
    "accumulation": {"preset": "paper-large", "accumulation": 2},
    "bfloat16": {"preset": "paper-fullshot", "precision": "bfloat16", "accumulation": 2},
}


def lowered_by(function, *arguments):
    stand_in.LOWERED.clear()
    function(*arguments)
    return list(stand_in.LOWERED)


def train_and_predict(folder, name):
    options = RUNS[name]
    if name in METHODS and METHODS[name].is_lexical:
        options = {**options, "vectors": folder, "hidden_size": 8}
    else:
        options = {**options, "model": folder / "models" / options.get("model", "plain")}
    pairs = tiny.labelled(tiny.make_pairs(45))
    pct_tf.train("xnli", train=pairs, out=folder / name, epochs=1, batch_size=16, **options).predict(pairs)


def run_unfit_step(name):
    strategy = start_devices("tpu").strategy
    import tensorflow as tf

    def step(values):
        if name == "string op":
            return values * tf.strings.to_number(tf.strings.as_string(values * values))
        return tf.reduce_sum(tf.boolean_mask(values, values > 0))

    @tf.function
    def on_replicas(values):
        return strategy.run(step, args=(values,))

    on_replicas(tf.ones(4))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    tiny.write_checkpoint(folder / "models/plain")
    tiny.write_checkpoint(folder / "models/deberta", kind="deberta-v2")
    tiny.write_checkpoint(folder / "models/classifier", kind="deberta-v2", labels=tiny.NLI_LABELS)
    tiny.write_checkpoint(folder / "models/bert", kind="bert")
    made_up.write_aligned(folder)
    lowered = {name: lowered_by(train_and_predict, folder, name) for name in RUNS}
    lowered |= {name: lowered_by(run_unfit_step, name) for name in ("string op", "boolean mask")}
    (folder / "lowered.json").write_text(json.dumps(lowered))
