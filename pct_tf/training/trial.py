"""Trials of a device, through the same code as a real run. Each yields a name and a finding as it goes."""

import dataclasses
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf import demo
from pct_tf.corpus import training_data
from pct_tf.corpus.catalog import OFFICIAL_ROWS
from pct_tf.devices.runtime import peak_memory_gb
from pct_tf.devices.strategy import Devices
from pct_tf.errors import InputError
from pct_tf.models.batching import BatchPlan
from pct_tf.pairs import read_pairs
from pct_tf.run.families import prepare_classifier
from pct_tf.run.predictor import Predictor
from pct_tf.settings.settings import Settings
from pct_tf.settings.sizing import sized_settings
from pct_tf.tasks import Task, load_task
from pct_tf.training.checkpoints import Checkpoints, Progress
from pct_tf.training.optimizers import make_optimizer
from pct_tf.training.steps import TrainingStep
from pct_tf.training.trial_inputs import made_up_pairs, write_tiny_model

Findings = Iterator[tuple[str, str]]

_STEPS = 6
# How far a loss or a logit may lie from the CPU's in float32, after twice that many updates.
_TOLERANCES = {"float32": 0.005, "bfloat16": 0.1, "float16": 0.1}
_MOST_MADE_UP = 20_000


class _Training:
    """A classifier that is ready to take steps, predict and be checkpointed."""

    def __init__(
        self, devices: Devices, task: Task, settings: Settings, pairs: pd.DataFrame, accumulation: int, folder: Path
    ) -> None:
        build = prepare_classifier(task, settings, None)
        # A trial may need more steps than a short run has.
        batches = BatchPlan(len(pairs), settings.batch_size, max(settings.epochs, 64), settings.seed)
        with devices.strategy.scope():
            self.classifier = build()
            model = self.classifier.model
            # At this loss scale float16 skips no step, so it stays comparable with float32.
            optimizer, state = make_optimizer(settings, batches.steps, model.trainable_variables, 128)
            model.compile(optimizer=optimizer)
        dataset = self.classifier.training_dataset(pairs, batches, devices.training_layout(accumulation), 0)
        self.run_steps = TrainingStep(devices.strategy, model, devices.uses_xla).runner(dataset)
        self.predictor = Predictor(self.classifier, devices)
        self.checkpoints = Checkpoints(folder, model.trainable_variables + model.fitted_variables, state, most=2)

    def logits(self, pairs: pd.DataFrame) -> np.ndarray:
        return self.predictor.compute("label_logits", pairs)


def try_tiny_model(devices: Devices, precision: str) -> Findings:
    """Train, predict, checkpoint and restore a two-layer model, and compare with the CPU. Nothing is downloaded."""
    task = load_task("xnli")
    pairs = read_pairs(demo.TRAIN, task)
    with tempfile.TemporaryDirectory(prefix="pct-doctor-") as name:
        folder = Path(name)
        write_tiny_model(folder, task, pairs)
        settings = Settings(model=name, batch_size=16, learning_rate=0.003, schedule="constant")
        ours = _Training(devices, task, dataclasses.replace(settings, precision=precision), pairs, 2, folder / "saved")
        losses = [ours.run_steps(_STEPS)["loss"]]
        yield "train", f"{_STEPS} steps, with a mean loss of {losses[0]:.3f}"
        at_checkpoint = ours.logits(pairs)
        yield "predict", f"{len(at_checkpoint)} pairs"
        ours.checkpoints.save(Progress(step=_STEPS))
        yield "checkpoint", "written"
        losses.append(ours.run_steps(_STEPS)["loss"])
        logits = ours.logits(pairs)
        if not losses[1] < losses[0]:
            raise InputError(f"the loss went from {losses[0]:.3f} to {losses[1]:.3f} in {precision}.")
        ours.checkpoints.restore_latest()
        if not (drift := np.abs(ours.logits(pairs) - at_checkpoint).max()) <= 1e-5:
            raise InputError(f"a restored checkpoint gives logits that differ from its own by {drift:.2g}.")
        yield "restore", f"{_STEPS} more steps took the loss to {losses[1]:.3f}, and the checkpoint undid them"

        with tf.device("CPU:0"):
            cpu = _Training(Devices(tf.distribute.get_strategy(), "cpu", ""), task, settings, pairs, 1, folder / "cpu")
            loss_gap = max(abs(cpu.run_steps(_STEPS)["loss"] - loss) for loss in losses)
            logit_gap = np.abs(cpu.logits(pairs) - logits).max()
    gaps = f"the loss differs by {loss_gap:.1e} and the logits by {logit_gap:.1e}; {_TOLERANCES[precision]} is allowed"
    if not (loss_gap <= _TOLERANCES[precision] and logit_gap <= _TOLERANCES[precision]):
        raise InputError(f"beside the CPU in float32, {gaps}.")
    yield "beside the CPU", gaps


def try_full_size(
    devices: Devices, task: Task, settings: Settings, accumulation: int, data_dir: str | None
) -> Findings:
    """Time a few real steps and predictions, and scale them to the whole run."""
    benchmark = task.benchmark or "xnli"
    if data_dir is None:
        count = settings.shots * len(task.labels) if settings.shots else OFFICIAL_ROWS[benchmark]["train"]
        count = min(count, settings.max_train or count)
        pairs, source = made_up_pairs(task, min(count, _MOST_MADE_UP)), f"made-up pairs of {benchmark}'s lengths"
    else:
        pairs, source = training_data.from_benchmark(task, settings, data_dir).train, f"the pairs in {data_dir}"
        count = len(pairs)
    if not settings.epochs:
        settings = dataclasses.replace(settings, **sized_settings(settings, count))
    yield "full size", f"{settings.model}, batch {settings.batch_size}, accumulation {accumulation}, {source}"
    with tempfile.TemporaryDirectory(prefix="pct-doctor-") as folder:
        trial = _Training(devices, task, settings, pairs, accumulation, Path(folder))
        steps = 2 if devices.kind == "cpu" else 16
        # The first call of each compiles it.
        first, second = (_seconds(trial.run_steps, count) for count in (2, steps))
        yield "a step", f"{second / steps:.2f} s, after {max(first - 2 * second / steps, 0):.0f} s to compile"
        tested = made_up_pairs(task, 64 if devices.kind == "cpu" else 2048)
        rate = len(tested) / [_seconds(trial.logits, tested) for _ in range(2)][-1]
        yield "prediction", f"{rate:,.0f} pairs a second"
    yield "peak memory", _peak_memory(devices)
    all_steps = math.ceil(count / settings.batch_size) * settings.epochs
    test_pairs = OFFICIAL_ROWS[benchmark]["test"] * len(task.prompt().templates)
    training, testing = _duration(all_steps * second / steps), _duration(test_pairs / rate)
    yield "one seed", f"about {training} for {all_steps:,} steps, and {testing} for {test_pairs:,} test pairs"


def _seconds(function: Callable[[Any], object], argument: object) -> float:
    start = time.monotonic()
    function(argument)
    return time.monotonic() - start


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{math.ceil(seconds / 60)} min"


def _peak_memory(devices: Devices) -> str:
    host = f"{peak_memory_gb():.1f} GB on the host"
    if devices.kind not in ("gpu", "tpu"):
        return host
    try:
        return f"{tf.config.experimental.get_memory_info(f'{devices.kind.upper()}:0')['peak'] / 1e9:.1f} GB; {host}"
    except (ValueError, tf.errors.OpError):
        return f"the {devices.kind} does not report its own; {host}"
