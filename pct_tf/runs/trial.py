"""Trials of a device, through the same code as a real run. Each yields a name and a finding as it goes."""

import dataclasses
import io
import json
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sentencepiece
import tensorflow as tf
from safetensors.numpy import save_file

from pct_tf.backbone.architectures import ARCHITECTURES, XLM_ROBERTA_PIECES
from pct_tf.backbone.pretrained import CONFIG, WEIGHTS
from pct_tf.data import demo, training_data
from pct_tf.data.catalog import OFFICIAL_ROWS
from pct_tf.data.reader import read_pairs
from pct_tf.data.table import make_table
from pct_tf.errors import InputError
from pct_tf.progress import duration
from pct_tf.runs.families import prepare_classifier
from pct_tf.tasks.presets import sized_settings
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import load_task
from pct_tf.training.batching import BatchPlan
from pct_tf.training.checkpoints import Checkpoints, Progress
from pct_tf.training.classifier import label_logits
from pct_tf.training.optimizers import make_optimizer
from pct_tf.training.predictor import Predictor
from pct_tf.training.runtime import peak_memory_gb
from pct_tf.training.steps import TrainingStep
from pct_tf.training.strategy import Devices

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
        return self.predictor.compute(label_logits, pairs).values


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
    training, testing = duration(all_steps * second / steps), duration(test_pairs / rate)
    yield "one seed", f"about {training} for {all_steps:,} steps, and {testing} for {test_pairs:,} test pairs"


def _seconds(function: Callable[[Any], object], argument: object) -> float:
    start = time.monotonic()
    function(argument)
    return time.monotonic() - start


def _peak_memory(devices: Devices) -> str:
    host = f"{peak_memory_gb():.1f} GB on the host"
    if devices.kind not in ("gpu", "tpu"):
        return host
    try:
        return f"{tf.config.experimental.get_memory_info(f'{devices.kind.upper()}:0')['peak'] / 1e9:.1f} GB; {host}"
    except (ValueError, tf.errors.OpError):
        return f"the {devices.kind} does not report its own; {host}"


# The mean and the standard deviation of a training premise's and hypothesis's length, in XLM-R's tokens.
_LENGTHS = {"xnli": ((29, 19), (15, 6)), "pawsx": ((30, 8), (30, 8))}


def made_up_pairs(task: Task, count: int) -> pd.DataFrame:
    generator, texts = np.random.default_rng(0), []
    for mean, deviation in _LENGTHS[task.benchmark or "xnli"]:
        lengths = generator.gamma((mean / deviation) ** 2, deviation**2 / mean, count)
        texts.append([" ".join("a" * max(round(length), 1)) for length in lengths])
    languages, labels = [task.source_language] * count, np.arange(count) % len(task.labels)
    return make_table(
        premise=texts[0],
        hypothesis=texts[1],
        label=labels,
        language=languages,
        premise_language=languages,
        pair_id=[""] * count,
    )


def write_tiny_model(folder: Path, task: Task, pairs: pd.DataFrame) -> None:
    tokenizer, kind = io.BytesIO(), "xlm-roberta"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*pairs["premise"], *pairs["hypothesis"], *map(str, task.prompt().templates.values())]),
        model_writer=tokenizer,
        vocab_size=400,
        hard_vocab_limit=False,
        user_defined_symbols=[words[0].text for words in task.prompt().words],
        num_threads=1,
        minloglevel=2,
    )
    (folder / XLM_ROBERTA_PIECES.file).write_bytes(tokenizer.getvalue())
    config = {"model_type": kind, "vocab_size": 402, "max_position_embeddings": 130, "type_vocab_size": 1}
    config |= {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    (folder / CONFIG).write_text(json.dumps(config))
    generator = np.random.default_rng(0)
    # A layer norm's scale starts near 1, and all else near 0.
    weights = {
        name: generator.normal(len(shape) == 1 and name.endswith("weight"), 0.1, shape).astype(np.float32)
        for name, shape in ARCHITECTURES[kind].tensor_shapes(config).items()
    }
    save_file(weights, folder / WEIGHTS)
