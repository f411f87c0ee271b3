"""How long a grid of runs would take on this CPU, known before any data or weights are downloaded. No TensorFlow."""

import shutil
import time
from collections.abc import Sequence

import numpy as np

from experiments.runner.grid import Job, model_size
from pct_tf.corpus.catalog import OFFICIAL_ROWS
from pct_tf.devices.detection import choose
from pct_tf.errors import InputError
from pct_tf.settings import presets
from pct_tf.tasks import load_task

_TOKENS_A_QUESTION = {"xnli": 52, "pawsx": 80}
# About the share of NumPy's matrix-product rate that a whole step reaches.
_EFFICIENCY = 0.75


def matrix_rate() -> float:
    """FLOPs a second, from the best of a few products."""
    square, times = np.ones((1024, 1024), np.float32), []
    for _ in range(5):
        start = time.perf_counter()
        square @ square
        times.append(time.perf_counter() - start)
    return 2 * 1024**3 / min(times)


def job_flops(job: Job) -> float:
    """For the official data. A user's own method counts as PCT."""
    task = load_task(job.training["task"])
    settings = presets.resolve(task, job.preset(), job.overrides())
    if task.benchmark is None or "train" in job.training or settings.method.is_lexical:
        return 0.0
    rows, languages = OFFICIAL_ROWS[task.benchmark], len(task.prompt().templates)
    pairs = settings.shots * len(task.labels) if settings.shots else rows["train"]
    pairs *= languages if settings.train_languages == ("all",) else len(settings.train_languages) or 1
    questions = 2 if settings.method.cross_lingual and len(task.prompt(settings.prompt).templates) > 1 else 1
    trained = min(pairs, settings.max_train or pairs) * settings.epochs * questions
    # One pass gives the scores with and without calibration.
    passes = [each for each in job.evaluations if not each.get("calibrated")] or job.evaluations
    tested = languages * (settings.calibration_pairs + sum(each.get("sample") or rows["test"] for each in passes))
    # A token costs two FLOPs for each weight of the encoder's layers going forward, and six in training.
    layers, width = model_size(settings.model)
    return 12 * layers * width**2 * _TOKENS_A_QUESTION[task.benchmark] * (6 * trained + 2 * tested)


def cpu_warning(jobs: Sequence[Job]) -> str | None:
    """What to tell someone who is about to run these on a CPU."""
    if not jobs:
        return None
    kind = choose(jobs[0].training.get("strategy", "auto")).kind
    if kind not in ("cpu", "auto") or (kind == "auto" and shutil.which("nvidia-smi")):
        return None
    try:
        hours = sum(map(job_flops, jobs)) / (matrix_rate() * _EFFICIENCY) / 3600
    except InputError:  # the run itself will say what is wrong
        return None
    if hours < 0.05:
        return None
    amount = (
        f"{hours / 24:.0f} days" if hours > 48 else f"{hours:.1f} hours" if hours > 1 else f"{60 * hours:.0f} minutes"
    )
    smaller = " For a smaller run, add: --seeds 1 --max-train 2000 --epochs 1 --sample 200" if hours > 2 else ""
    return f"no accelerator is in use. On this CPU the {len(jobs)} remaining run(s) would take about {amount}.{smaller}"
