"""The time and the disk that jobs will take on this machine, known before any data or weights are downloaded."""

import functools
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.runner import process
from experiments.runner.grid import Job, model_size
from experiments.runner.speed import Speed, measure_speed
from pct_tf.data import locations
from pct_tf.data.benchmarks import load_split
from pct_tf.data.catalog import OFFICIAL_ROWS
from pct_tf.data.fetching import benchmark_languages
from pct_tf.data.reader import read_pairs
from pct_tf.errors import InputError
from pct_tf.progress import duration, muted_notices
from pct_tf.runs.folder import RunFolder
from pct_tf.tasks import presets
from pct_tf.tasks.settings import Execution, Settings
from pct_tf.tasks.task_file import load_task

_TOKENS_A_PAIR, _TOKENS_A_PROMPT = {"pawsx": 68}, 8
_USUAL_TOKENS_A_PAIR = 45
# The share of the measured matrix rate that the encoder reaches: on a CPU, and on an accelerator, in float32 and not.
_EFFICIENCY = {(True, True): 0.75, (True, False): 0.72, (False, True): 0.7, (False, False): 0.3}
# An update reads and writes each weight, its gradient and the optimizer's state several times.
_BYTES_AN_UPDATE = 40
# To start a run, to compile for an accelerator, and to load or save a gigabyte of weights.
_START_SECONDS, _COMPILE_SECONDS, _SECONDS_A_GB = 20, 75, 4
_BYTES_A_PREDICTION = 450
# Below this many FLOPs, a run is done sooner than the devices could be measured.
_SMALL = 1e12
_UNMEASURED = Speed("this machine", True, dict.fromkeys(("float32", "bfloat16", "float16"), 1e11), 1e10)


@dataclass(frozen=True)
class Work:
    """What is left of a job. A user's own method counts as PCT."""

    job: Job
    settings: Settings
    weights: int
    steps: float
    # Those of the encoder, in the run's precision, and those of the softmax over the vocabulary, in float32.
    encoder_flops: float
    head_flops: float
    test_pairs: int

    def seconds(self, speed: Speed) -> float:
        """Leave out compiling, which runs on an accelerator share."""
        efficiency = _EFFICIENCY[speed.is_cpu, self.settings.precision == "float32"]
        computing = self.encoder_flops / (speed.flops[self.settings.precision] * efficiency)
        computing += self.head_flops / (speed.flops["float32"] * _EFFICIENCY[speed.is_cpu, True])
        computing += self.steps * self.weights * _BYTES_AN_UPDATE / speed.bytes_a_second
        # About the logarithm of the epochs are the best so far, and are saved.
        copies = 4 + (self.settings.keep == "best") * 2 * math.log(self.settings.epochs + 1)
        return _START_SECONDS + copies * _SECONDS_A_GB * 4 * self.weights / 1e9 + computing

    def kept_bytes(self, drop_weights: bool) -> float:
        keeps_weights = self.steps and (self.job.keep_weights or not drop_weights)
        return _BYTES_A_PREDICTION * self.test_pairs + (4 * self.weights if keeps_weights else 0)

    def training_bytes(self, speed: Speed) -> float:
        """The most that its checkpoints take, with the final weights."""
        given = self.job.training
        period = 60 * given.get("checkpoint_minutes", Execution.checkpoint_minutes)
        # One checkpoint is written if the run is stopped.
        count = 1 + (math.inf if "checkpoint_every" in given else self.seconds(speed) // period)
        count = min(count, given.get("keep_checkpoints", Execution.keep_checkpoints))
        each = 2 + (self.settings.optimizer == "adam") + (self.settings.keep == "best")
        return 4 * self.weights * (1 + count * each + (self.settings.keep == "best")) if self.steps else 0


def work_of(job: Job, out: Path) -> Work:
    task = load_task(job.training["task"])
    settings = presets.resolve(task, job.preset(), job.overrides())
    pairs = settings.shots * len(task.labels) if settings.shots else _training_pairs(job, settings)
    pairs = min(pairs, settings.max_train or pairs)
    steps = math.ceil(pairs / settings.batch_size) * settings.epochs
    left = _share_left(RunFolder(out / job.name), steps)
    questions = 2 if settings.method.cross_lingual and len(task.prompt(settings.prompt).templates) > 1 else 1
    trained = left * pairs * settings.epochs * questions

    # One pass gives the scores with and without calibration.
    passes = [each for each in job.evaluations if not each.get("calibrated")] or job.evaluations
    tested = sum(_test_pairs(job.training["task"], each) for each in passes)
    calibrated = settings.calibration_pairs * len(benchmark_languages(task.benchmark)) if task.benchmark else 0
    dev = pairs if settings.shots else OFFICIAL_ROWS[task.benchmark]["dev"] if task.benchmark else pairs // 5
    answered = tested + calibrated + left * settings.epochs * dev * settings.needs_dev

    # A token costs two FLOPs for each weight of the encoder's layers going forward, and six in training.
    layers, width, words = model_size(settings.model)
    tokens = (
        _TOKENS_A_PAIR.get(task.benchmark or "", _USUAL_TOKENS_A_PAIR) + _TOKENS_A_PROMPT * settings.method.has_mask
    )
    encoder_flops = 12 * layers * width**2 * tokens * (6 * trained + 2 * answered)
    head_flops = 6 * trained * words * width * (settings.method.has_mask and settings.softmax == "vocabulary")
    return Work(job, settings, (12 * layers * width + words) * width, left * steps, encoder_flops, head_flops, tested)


def speed_for(works: Sequence[Work]) -> Speed:
    if all(work.encoder_flops < _SMALL for work in works):
        return _UNMEASURED
    strategy, precisions = works[0].job.training.get("strategy", "auto"), {work.settings.precision for work in works}
    return process.in_new_process("the speed test", functools.partial(measure_speed, strategy, precisions))


def total_seconds(works: Sequence[Work], speed: Speed) -> float:
    shapes = {(work.job.training["task"], work.settings.method.name, work.job.preset(), work.weights) for work in works}
    return sum(work.seconds(speed) for work in works) + (0 if speed.is_cpu else _COMPILE_SECONDS * len(shapes))


def total_bytes(works: Sequence[Work], speed: Speed, drop_weights: bool) -> float:
    kept = sum(work.kept_bytes(drop_weights) for work in works)
    return kept + max((work.training_bytes(speed) for work in works), default=0)


def free_bytes(out: Path) -> int:
    """Count a begun run's checkpoints as free, since the estimate holds them."""
    folder = next(each for each in (out.resolve(), *out.resolve().parents) if each.exists())
    return shutil.disk_usage(folder).free + sum(file.stat().st_size for file in out.glob("*/checkpoints/*/*"))


def describe_cost(works: Sequence[Work], speed: Speed, out: Path, drop_weights: bool) -> str:
    return (
        f"{len(works)} run{'s' * (len(works) != 1)} on {speed.hardware} will take about "
        f"{duration(total_seconds(works, speed))}, and up to {size(total_bytes(works, speed, drop_weights))} of disk, "
        f"where {size(free_bytes(out))} are free."
    )


def check_disk(works: Sequence[Work], speed: Speed, out: Path, drop_weights: bool) -> None:
    needed, free = total_bytes(works, speed, drop_weights), free_bytes(out)
    if needed > free:
        least = total_bytes(works, speed, drop_weights=True)
        dropping = f" With --drop-weights they need {size(least)}." if least < needed else ""
        raise InputError(
            f"these runs need up to {size(needed)} under {out}, and {size(free)} are free.{dropping} "
            "Make room, choose another --out, or do fewer runs. --keep-checkpoints 2 also saves some."
        )


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"


def _share_left(folder: RunFolder, steps: int) -> float:
    if folder.state() == "trained":
        return 0.0
    done = max((int(path.name.removeprefix("step-")) for path in folder.checkpoints.glob("step-*")), default=0)
    return max(1 - done / max(steps, 1), 0.0)


def _training_pairs(job: Job, settings: Settings) -> int:
    name = job.training["task"]
    if "train" in job.training:
        return _file_rows(name, job.training["train"])
    task = load_task(name)
    languages = list(settings.train_languages) or [task.source_language]
    languages = benchmark_languages(task.benchmark or "") if languages == ["all"] else languages
    return sum(_benchmark_rows(name, job.training["data_dir"], code) for code in languages)


@functools.cache
def _benchmark_rows(name: str, data_dir: str, language: str) -> int:
    """Count a language's training pairs if the data folder has them, or else give the official number."""
    task, folder = load_task(name), Path(data_dir).expanduser()
    benchmark = task.benchmark or ""
    official = locations.benchmark_file(benchmark, language, "train")
    if not (locations.hub_shards(folder, benchmark, language, "train") or locations.find(folder, official)):
        return OFFICIAL_ROWS[benchmark]["train"]
    with muted_notices():
        return len(load_split(task, folder, "train", [language]).pairs)


@functools.cache
def _file_rows(name: str, file: str) -> int:
    with muted_notices():
        return len(read_pairs(file, load_task(name)))


def _test_pairs(name: str, options: Mapping[str, Any]) -> int:
    if file := options.get("test"):
        return _file_rows(name, file)
    benchmark = load_task(name).benchmark or ""
    languages = options["languages"].split(",") if options.get("languages") else benchmark_languages(benchmark)
    rows = OFFICIAL_ROWS[benchmark][options.get("split", "test")]
    return len(languages) * min(options.get("sample") or rows, rows)
