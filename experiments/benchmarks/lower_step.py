"""Write training steps as StableHLO, for replay_step.py to time on a GPU that has JAX and no TensorFlow.

    python -m experiments.benchmarks.lower_step DATA_DIR OUT paper-fullshot:bfloat16:1 paper-fullshot:float32:1:8

A case is a preset, a precision and an accumulation. With a fourth field, a small batch size, dropout is off, and
TensorFlow's own losses on this CPU are written too, for the replay to be checked against.
A case that ends in `:stock` calls the backbone's own layers.
"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np

from experiments.benchmarks.replay_step import BATCHES, random_weight
from pct_tf.data.benchmarks import load_split
from pct_tf.tasks.presets import resolve
from pct_tf.tasks.task_file import load_task
from pct_tf.training.batching import Layout
from pct_tf.training.runtime import exact_float32, release_freed_memory, start_tensorflow, tune_process


def lower(case: str, data_dir: str, out: Path) -> None:
    import tensorflow as tf

    from pct_tf.runs.families import prepare_classifier
    from pct_tf.training.batching import BatchPlan
    from pct_tf.training.optimizers import make_optimizer

    preset, precision, accumulation, *checked = case.removesuffix(":stock").split(":")
    stock = case.endswith(":stock")
    changes = {"batch_size": int(checked[0]), "dropout": 0.0, "warmup": 0.0} if checked else {}
    task = load_task("xnli")
    settings = resolve(task, preset, {"precision": precision, **changes})
    pairs = load_split(task, data_dir, "train").pairs
    classifier, plan = prepare_classifier(task, settings, None)(), BatchPlan(len(pairs), settings.batch_size, 1, 1)
    batches = list(classifier.training_dataset(pairs, plan, Layout(1, int(accumulation), True), 0).take(BATCHES))
    model = classifier.model
    model.fuse, model.may_be_fast = False, not stock
    optimizer, state = make_optimizer(settings, plan.steps, model.trainable_variables)
    model.compile(optimizer=optimizer)

    def step(batch: dict[str, tf.Tensor]) -> tf.Tensor:
        model.reset_metrics()
        return model.train_step(batch)["loss"]

    function = tf.function(step, jit_compile=True, autograph=False)
    stem = out / case.replace(":", "_")
    with exact_float32():
        program = function.experimental_get_compiler_ir(batches[0])("stablehlo")
    stem.with_suffix(".mlir.gz").write_bytes(gzip.compress(program.encode(), 3))
    np.savez(stem, *(np.stack([batch[name] for batch in batches]) for name in sorted(batches[0])))

    # The program takes the batch's tensors, and then the variables in the order in which the trace met them.
    traced = function.get_concrete_function(batches[0])
    by_handle = {id(each.handle): each for each in [*traced.variables, *model.weights, *state]}
    variables = [by_handle[id(each)] for each in traced.captured_inputs if each.dtype == tf.resource]
    weights = {id(each) for each in model.weights if each.shape.rank}

    def first_value(variable: tf.Variable) -> float | list[float]:
        """One number stands for all, as for the optimizer's zeros. The schedule's numbers differ."""
        values = variable.numpy().ravel()
        return float(values[0]) if (values == values[0]).all() else values.tolist()

    # None stands for a random weight.
    starts = [None if id(each) in weights else first_value(each) for each in variables]
    about = {
        "batch_size": settings.batch_size,
        "variables": [
            {"name": each.name, "shape": each.shape.as_list(), "dtype": each.dtype.name, "start": start}
            for each, start in zip(variables, starts, strict=True)
        ],
    }
    if checked:
        for place, each in enumerate(variables):
            if id(each) in weights:
                each.assign(random_weight(place, each.name, each.shape.as_list()))
        plain = tf.function(step, autograph=False)
        about["losses"] = [float(plain(batch)) for batch in batches]
    stem.with_suffix(".json").write_text(json.dumps(about))


if __name__ == "__main__":
    tune_process()
    start_tensorflow()
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for each_case in sys.argv[3:]:
        lower(each_case, sys.argv[1], Path(sys.argv[2]))
        release_freed_memory()
