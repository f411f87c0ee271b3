"""Choosing the test pairs, scoring them, and keeping the result in the run."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.data.benchmarks import load_corpus
from pct_tf.data.labels import merge_labels
from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import read_pairs
from pct_tf.data.scenarios import load_scenario, scenario_from_table
from pct_tf.data.table import among, answer_columns, given_languages, pair_keys, table_hash, take
from pct_tf.data.writer import write_predictions
from pct_tf.errors import DamagedFile, InputError, option, unknown
from pct_tf.own_task.calibration import Calibration
from pct_tf.own_task.threshold import Threshold, make_postprocessor
from pct_tf.progress import notice
from pct_tf.report.origins import leak_warning
from pct_tf.report.result_types import Result, Testing
from pct_tf.report.results import make_result, read_result, write_result
from pct_tf.runs.basis import Basis, changes, digest, remember_weights, run_basis
from pct_tf.runs.folder import RunFolder
from pct_tf.runs.summary import prompt_summary, run_summary
from pct_tf.tasks.task import Task


@dataclass(frozen=True)
class Request:
    """Which pairs to score."""

    test: Any = None
    data_dir: str | Path | None = None
    split: str = "test"
    languages: Sequence[str] | None = None
    sample: int | None = None
    sample_seed: int = 0
    scenario: str = "transfer"
    corpus_name: str | None = None
    translations: Any = None
    read_options: ReadOptions | None = None

    def load(self, task: Task) -> tuple[pd.DataFrame, Testing]:
        """The pair table with each row's `group`, and what a result records of it."""
        check_one_source(self.test, self.data_dir)
        if self.split not in ("test", "dev"):
            raise unknown("split", self.split, ("test", "dev"))
        if (self.corpus_name or self.translations is not None) and self.data_dir is None:
            names = f"{option('corpus_name', flag='--corpus')} and {option('translations')}"
            raise InputError(f"{names} go with {option('data_dir')}.")
        if self.corpus_name and task.benchmark != "xnli":
            raise InputError(f"{self.corpus_name} has XNLI's labels, and this run's task is {task.name}.")
        options, split = self.read_options or ReadOptions(), None
        languages = self.languages.split(",") if isinstance(self.languages, str) else self.languages
        sampling: dict[str, Any] = {"sample": self.sample, "sample_seed": self.sample_seed}
        if self.data_dir is not None and not self.corpus_name:
            more: dict[str, Any] = {"translations": self.translations, "options": options, **sampling}
            split = load_scenario(task, self.data_dir, self.split, self.scenario, languages, **more)
            table = split.pairs
        else:
            if self.data_dir is not None and self.corpus_name:
                split = load_corpus(self.corpus_name, self.data_dir, self.split)
            table = split.pairs if split else read_pairs(self.test, task, options)
            table = scenario_from_table(table, task, self.scenario, languages, **sampling)
        file_name = Path(self.test).name if isinstance(self.test, str | Path) else "table"
        return table.assign(whole=True) if split else table, {
            "source": (self.corpus_name or task.benchmark) if split else "file",
            "split": self.split if split else file_name,
            "scenario": self.scenario,
            "sample": self.sample,
            "sample_seed": self.sample_seed,
            "complete": split is None
            or all(split.rows[code] >= (rows or 0) for code, rows in split.official_rows.items()),
        }

    def load_labelled(self, task: Task) -> tuple[pd.DataFrame, Testing]:
        """As `load`, with the labels that the read options merge counted as one."""
        merged, positions = self._merged(task)
        table, test = self.load(merged)
        if merged != task:
            test["merged_labels"] = {old: merged.labels[new] for old, new in zip(task.labels, positions, strict=True)}
        return table, test

    def score(
        self, task: Task, table: pd.DataFrame, answers: np.ndarray, probabilities: np.ndarray, **about: Any
    ) -> tuple[pd.DataFrame, Result]:
        """The table with each `prediction`, and the result. An answer past the task's labels is no label."""
        merged, positions = self._merged(task)
        table = table.assign(prediction=np.array([*positions, -1])[answers])
        scored = probabilities @ np.eye(len(merged.labels))[positions]
        return table, make_result(table, merged.labels, probabilities=scored, **about)

    def _merged(self, task: Task) -> tuple[Task, Any]:
        return merge_labels(task, self.read_options or ReadOptions())


def check_one_source(pairs: Any, data_dir: str | Path | None) -> None:
    if (pairs is None) == (data_dir is None):
        raise InputError(f"give either a file of pairs or {option('data_dir', flag='--data-dir DIR')}.")


def evaluate(
    folder: RunFolder,
    request: Request,
    how_asked: Testing,
    calibration: Calibration,
    threshold: Threshold | None,
    logits_of: Callable[[pd.DataFrame], np.ndarray],
    store: bool,
    rescore: bool,
) -> Result:
    """`logits_of` gives a column for each label, and perhaps a last one for any other word."""
    task = folder.task()
    table, test = request.load_labelled(task)
    table = _without_calibration_pairs(table, calibration)
    table, overlap = _without_training_pairs(table, folder.training_keys(), is_benchmark=test["source"] != "file")
    test |= how_asked | overlap
    if warning := leak_warning(folder.record().origin, test):
        notice(warning)
    if threshold:
        test["threshold"] = threshold.to_json()
        chose = np.isin(pair_keys(table), np.array(threshold.pair_keys, np.uint64))
        if chose.any() and test["source"] == "file" and not chose.all():
            notice(f"left out {chose.sum():,} of the {len(table):,} test pairs, which chose the threshold.")
            table = take(table, ~chose)
        elif chose.any():
            notice(
                f"{chose.sum():,} of the {len(table):,} test pairs chose the threshold, so they flatter its precision."
            )

    path = folder.evaluations / f"{_name(table, test, calibration)}.json"
    # The name stands for the pairs' text and how they are asked. Their ids and groups decide the intervals.
    basis = run_basis(folder) | {"pairs": digest(json.dumps(table[["pair_id", "group"]].to_numpy().tolist()).encode())}
    # A token has a character at least, so shorter pairs fit, and a result from before the search still holds for them.
    settings, lengths = folder.settings(), table["premise"].str.len() + table["hypothesis"].str.len()
    basis |= {"search": True} if settings.search and lengths.max() > settings.max_length else {}
    if test["source"] == "file" and (settings.search or calibration.offsets):
        basis["search"] = digest(json.dumps([answer_columns(table), given_languages(table).tolist()]).encode())
    if not rescore and (stored := _stored_result(path, folder, basis)):
        return stored
    history = folder.history()
    logits = logits_of(table)
    count = len(task.labels)
    probabilities, answers = make_postprocessor(task, calibration, threshold).decide(
        logits[:, :count], given_languages(table)
    )
    answers[logits.argmax(1) == count] = count
    table, result = request.score(
        task, table, answers, probabilities, run=run_summary(folder), test=test, history=history
    )
    result["basis"] = basis
    if store:
        try:
            with folder.locked(wait_seconds=10):
                path.parent.mkdir(exist_ok=True)
                write_predictions(
                    path.with_suffix(".csv"), [_predictions(table, probabilities, task.labels, result["labels"])]
                )
                write_result(path, result)
                remember_weights(folder)
        except (OSError, InputError) as error:
            notice(f"the result could not be kept in the run: {error}")
    return result


def _stored_result(path: Path, folder: RunFolder, basis: Basis) -> Result | None:
    """The result at `path`, if it is whole and nothing that it depends on has changed."""
    if not path.exists():
        return None
    try:
        result = read_result(path)
    except DamagedFile:
        notice(f"{path} is damaged, so these pairs are scored again.")
        return None
    if changed := changes(result, folder, basis):
        notice(f"{' and '.join(changed)} changed since these pairs were scored, so they are scored again.")
        return None
    if "basis" not in result and folder.state() == "trained":
        notice(f"{path} does not record which weights it is of, so these pairs are scored again.")
        return None
    notice(f"these pairs were scored before: the result is read from {path}. {option('rescore', True)} scores again.")
    result["run"] |= prompt_summary(folder)  # which results of versions 1 and 2 lack
    return result


def _without_calibration_pairs(table: pd.DataFrame, calibration: Calibration) -> pd.DataFrame:
    used = calibration.used(pair_keys(table))
    if used.all():
        without = option("calibrated", False, flag="--no-calibration")
        raise InputError(f"all of these pairs were used to calibrate the run. Score others, or pass {without}.")
    if used.any():
        notice(f"{used.sum():,} pairs were used to calibrate the run, and are left out of the scores.")
    return table[~used].reset_index(drop=True)


def _without_training_pairs(
    table: pd.DataFrame, trained_on: np.ndarray | None, is_benchmark: bool
) -> tuple[pd.DataFrame, Testing]:
    """Give the pairs to score, and what a result records of the others.

    A benchmark stays whole, since published scores are of all of it. So does a file of training pairs alone.
    """
    if trained_on is None:
        return table, {"also_in_training": None}
    count = int((seen := among(table, trained_on)).sum())
    if count and not is_benchmark and not seen.all():
        notice(f"left out {count:,} of the {len(table):,} test pairs, which the run was trained on.")
        return take(table, ~seen), {"also_in_training": 0, "training_pairs_left_out": count}
    if count:
        notice(f"{count:,} of the {len(table):,} test pairs are also training pairs.")
    return table, {"also_in_training": count}


def _name(table: pd.DataFrame, test: Testing, calibration: Calibration) -> str:
    """A file name for these pairs asked this way, so that no evaluation replaces a different one."""
    test = {**test, "also_in_training": test["also_in_training"] or 0}
    identity = json.dumps([table_hash(table), table["group"].unique().tolist(), test, calibration.offsets])
    words = [test["source"], test["split"] if test["source"] != "file" else None, test["scenario"], test["sample"]]
    return "-".join([*(str(word) for word in words if word), hashlib.sha256(identity.encode()).hexdigest()[:8]])


def _predictions(
    table: pd.DataFrame, probabilities: np.ndarray, labels: Sequence[str], scored_labels: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    names = np.array([*scored_labels, None], object)
    probabilities = probabilities.round(6)
    pairs = table[["group", "pair_id", "premise", "hypothesis"]].assign(gold_label=names[table["label"]])
    results = {f"probability_{label}": probabilities[:, index] for index, label in enumerate(labels)}
    problem = np.where(table["prediction"].to_numpy() < 0, "the best word is no label word", np.array(None))
    return pairs, pd.DataFrame({"label": names[table["prediction"]], **results, "problem": problem})


def best_word_logits(model: Any, part: Any, dropout: Any) -> Any:
    """Compute the logit of each label's best word, and in a last column that of any other word. [pairs, labels + 1]"""
    import tensorflow as tf

    logits = model.mask_logits(part, dropout, views=1, whole_vocabulary=True)[0]
    is_label = tf.reduce_any(tf.range(tf.shape(logits)[1])[:, None] == model.word_ids.ravel(), 1)
    other = tf.reduce_max(tf.where(is_label, logits.dtype.min, logits), 1, keepdims=True)
    return tf.concat([tf.reduce_max(tf.gather(logits, model.word_ids, axis=1), -1), other], 1)
