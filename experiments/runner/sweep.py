"""--sweep: train each row at several values of a setting, choose on dev, and score only the choice on test."""

import argparse
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from experiments.runner import grid
from experiments.runner.grid import Job
from experiments.runner.runs import NOT_FLAGS
from pct_tf.errors import InputError, unknown
from pct_tf.report.result_types import Result
from pct_tf.report.tables import TextTable, with_deviation
from pct_tf.report.terminal import percent
from pct_tf.tasks.method import METHODS
from pct_tf.tasks.settings import PRESET_ONLY, Settings, value_type

_FIELDS = {
    field.name: field
    for field in dataclasses.fields(Settings)
    if field.name not in (*NOT_FLAGS, *PRESET_ONLY, "model", "train_languages", "precision")
}
# A method that asks each pair once has no use for these.
_OF_TWO_QUESTIONS = ("consistency_weight", "template_sampling", "fresh_templates")

# For one row of a table: the jobs of each choice of values, by that choice in words.
Candidates = dict[str, list[Job]]


def swept_values(arguments: argparse.Namespace) -> dict[str, list[Any]]:
    """Read and check each `--sweep SETTING=A,B`."""
    sweeps: dict[str, list[Any]] = {}
    for text in arguments.sweep:
        flag, _, listed = text.partition("=")
        if (name := flag.strip().replace("-", "_")) not in _FIELDS:
            raise unknown("setting to sweep:", flag, [each.replace("_", "-") for each in _FIELDS])
        if name in sweeps or getattr(arguments, name) is not None:
            raise InputError(f"{flag} is given twice. List all its values in one --sweep.")
        kind = value_type(_FIELDS[name])
        try:
            words = [word.strip() for word in listed.split(",")]
            values = [{"true": True, "false": False}[word.lower()] if kind is bool else kind(word) for word in words]
        except (KeyError, ValueError):
            values = []
        if len(set(values)) < 2:
            raise InputError(f"--sweep {text} needs two or more values of type {kind.__name__}, as in {flag}=A,B.")
        sweeps[name] = list(dict.fromkeys(values))
    if sweeps and bool(arguments.test) != bool(arguments.dev):
        raise InputError("a sweep chooses on dev pairs. With your own files, give both --dev FILE and --test FILE.")
    if arguments.dev and not sweeps:
        raise InputError("--dev holds the pairs that --sweep chooses on. Add a --sweep, or leave it out.")
    return sweeps


def candidates_by_row(jobs: Sequence[Job], sweeps: Mapping[str, Sequence[Any]]) -> dict[str, Candidates]:
    """A setting that defines a row, as the KL weight does an ablation, is not swept in that row."""
    rows: dict[str, Candidates] = {}
    for job in jobs:
        method = METHODS.get(job.training.get("method", "pct"), METHODS["pct"])
        names = [name for name in sweeps if name not in job.training]
        names = [name for name in names if method.cross_lingual or name not in _OF_TWO_QUESTIONS]
        for values in itertools.product(*(sweeps[name] for name in names)):
            chosen = dict(zip(names, values, strict=True))
            marks = "".join(f"-{name}-{value}" for name, value in chosen.items())
            training = {**job.training, **chosen}
            if chosen.get("consistency_weight") == 0 and training.get("method") == "pct":
                del training["method"]  # with no KL term it is named cloze
            words = ", ".join(f"{name}={value}" for name, value in chosen.items())
            swept = replace(job, name=f"{job.row}{marks}-seed{training['seed']}", training=training)
            rows.setdefault(job.row, {}).setdefault(words, []).append(swept)
    return rows


def on_dev(job: Job, dev_file: str | None) -> Job:
    """The job, scored only in its first way, on the dev pairs."""
    return replace(job, evaluations=[{**job.evaluations[0], **({"test": dev_file} if dev_file else {"split": "dev"})}])


def run_sweep(
    rows: Mapping[str, Candidates], dev_file: str | None, out: Path, drop_weights: bool
) -> tuple[TextTable, list[Result], list[Result]]:
    """Give the table of dev scores, every dev result, and the chosen candidates' test results."""
    lines, of_dev, of_test = [], list[Result](), list[Result]()
    for row, candidates in rows.items():
        best = next(iter(candidates))
        if len(candidates) > 1:
            jobs = [on_dev(job, dev_file) for each in candidates.values() for job in each]
            results = dict(zip((job.name for job in jobs), grid.run_grid(jobs, out), strict=True))
            scores = {words: [results[job.name]["average"] for job in each] for words, each in candidates.items()}
            best = max(scores, key=lambda words: np.mean(scores[words]))
            for words, seeds in scores.items():
                mean = with_deviation(float(np.mean(seeds)), float(np.std(seeds, ddof=1)) if len(seeds) > 1 else None)
                lines.append([row, words, "chosen" * (words == best), mean, ", ".join(map(percent, seeds))])
            of_dev += results.values()
            for job in jobs:
                if drop_weights and not job.keep_weights and job.name not in [each.name for each in candidates[best]]:
                    grid.drop_scored_weights(out / job.name, [results[job.name]])
        of_test += grid.run_grid(candidates[best], out, drop_weights)
    note = "Each row's values are chosen by the mean over its seeds. Only the chosen ones are scored below."
    header = ["row", "values", "", "dev accuracy", "seeds"]
    return TextTable("The sweep, on dev", header, lines, 3, [note]), of_dev, of_test
