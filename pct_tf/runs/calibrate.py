"""Calibrating a run on a file or a benchmark. The labels' shares are never guessed: text alone cannot tell them."""

import itertools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.data.benchmarks import load_split
from pct_tf.data.options import ReadOptions
from pct_tf.data.samples import check_count, shuffled
from pct_tf.data.table import NO_LABEL, pair_keys, stack, take
from pct_tf.data.writer import write_predictions
from pct_tf.errors import DamagedFile, InputError, option
from pct_tf.own_task.calibration import Calibration, Scored, worth_labelling
from pct_tf.progress import muted_notices, notice
from pct_tf.runs.basis import remember_weights
from pct_tf.runs.evaluation import Request
from pct_tf.runs.fitted_pairs import read_unseen, store_pairs, stored_pairs, with_own_labels
from pct_tf.runs.trained import Trained
from pct_tf.tasks.settings import FEWEST_CALIBRATION_PAIRS
from pct_tf.training.classifier import label_logits

# For each language: the labels that the sheet asks for, the fewest that are taken, and the most rows on the sheet.
LABELS_ASKED, _FEWEST_LABELS, _SHEET_ROWS = 20, 10, 500
# A workbook's cell holds little more.
_LONGEST_CELL = 30_000

Offsets = dict[str, list[float]]


def calibrate_on_benchmark(
    run: Trained, data_dir: str | Path, sample: int | None, shares: np.ndarray | None, replace: bool
) -> Offsets:
    """Use the text of the dev split. By default the shares are the benchmark's, and only probabilities meet them."""
    pairs = Request(None, data_dir, "dev", sample=sample, sample_seed=1).load(run.task)[0].assign(label=NO_LABEL)
    if shares is not None:
        return _calibrate(run, pairs, shares, replace)
    counts = np.bincount(load_split(run.task, data_dir, "dev", [run.task.source_language]).pairs["label"])
    return _calibrate(run, pairs, counts / counts.sum(), replace, by_answers=False)


def calibrate_on_file(
    run: Trained, source: Any, options: ReadOptions, sample: int | None, shares: np.ndarray | None, replace: bool
) -> Offsets:
    """With no `shares`, the rows that have a label tell them. Other rows fill each language up to `sample`."""
    pairs, merged = read_unseen(run, source, options, None if shares is None else False)
    if sample is not None:
        check_count(sample, option("sample"))
        order = _labelled_first(pairs)
        is_kept = (order.groupby("language").cumcount() < sample) | (order["label"] != NO_LABEL)
        pairs = take(pairs, is_kept.sort_index().to_numpy())
    return _calibrate(run, pairs, shares, replace, merged=merged)


def _calibrate(
    run: Trained,
    pairs: pd.DataFrame,
    shares: np.ndarray | None,
    replace: bool,
    by_answers: bool = True,
    merged: list[int] | None = None,
) -> Offsets:
    """Store the offsets of each language whose shares are known, and return all of the run's offsets."""
    pairs = _of_large_languages(pairs)
    labelled = (pairs["label"] != NO_LABEL).groupby(pairs["language"], sort=False).sum()
    known = list(labelled.index[(labelled >= _FEWEST_LABELS) | (shares is not None)])
    stored = _stored(run, known, replace)
    if not (is_known := pairs["language"].isin(known).to_numpy()).all():
        _ask_for_labels(run, take(pairs, ~is_known), merged)
    if not known:
        return stored.offsets
    pairs = take(pairs, is_known)
    logits = run.compute_all(label_logits, pairs, "calibrating")
    pairs = with_own_labels(pairs, logits, merged)
    fitted = fit_languages(run, pairs, logits, dict.fromkeys(known, (shares, by_answers)))
    if not run.is_chief:
        return stored.joined(fitted).offsets
    with run.changing(), muted_notices():
        # Read again, since another process may have calibrated meanwhile.
        stored, earlier = _stored(run, known, replace).joined(fitted), stored_pairs(run.folder.calibration)
        others = [] if earlier is None else [earlier[~earlier["language"].isin(known)]]
        store_pairs(run.folder.calibration, stack([*others, pairs]))
        stored.write(run.folder.calibration)
        remember_weights(run.folder)
    return stored.offsets


def fit_languages(
    run: Trained, pairs: pd.DataFrame, logits: np.ndarray, aims: Mapping[str, tuple[np.ndarray | None, bool]]
) -> Calibration:
    """`aims` has for each language the labels' shares, if they are known, and whether the answers must meet them."""
    calibration, weights, keys = Calibration(), run.folder.weights_digest()["digest"], pair_keys(pairs)
    for code, rows in pairs.groupby("language", sort=False).indices.items():
        scored = Scored(logits[rows].astype(float), pairs["label"].to_numpy()[rows])
        calibration = calibration.with_language(code, scored, *aims[code])
        calibration.pair_keys[code], calibration.weights[code] = keys[rows].tolist(), weights
    return calibration


def _labelled_first(pairs: pd.DataFrame) -> pd.DataFrame:
    """Shuffle the rows, and put those with a label in front. They keep their index."""
    return pairs.iloc[shuffled(range(len(pairs)), seed=1)].sort_values("label", ascending=False, kind="stable")


def _of_large_languages(pairs: pd.DataFrame) -> pd.DataFrame:
    counts, fewest = pairs["language"].value_counts(), FEWEST_CALIBRATION_PAIRS
    few = sorted(counts.index[counts < fewest])
    message = f"calibration needs {fewest} pairs of a language, and there are fewer of {', '.join(few) or 'each'}."
    if len(few) == len(counts):
        raise InputError(f"{message} Pairs that the run was trained on do not count.")
    if few:
        notice(message)
    return take(pairs, ~pairs["language"].isin(few).to_numpy())


def _ask_for_labels(run: Trained, pairs: pd.DataFrame, merged: list[int] | None) -> None:
    """Write a sheet that serves for calibration once its first rows have labels. An earlier sheet is left alone."""
    languages = ", ".join(pairs["language"].unique())
    pairs = _labelled_first(pairs).groupby("language").head(_SHEET_ROWS).reset_index(drop=True)
    logits, is_asked = run.compute_all(label_logits, pairs, "choosing pairs to label"), np.zeros(len(pairs), bool)
    for rows in pairs.groupby("language").indices.values():
        is_asked[rows[worth_labelling(logits[rows], LABELS_ASKED)]] = True
    sheet = pairs.filter(["language", "premise", "question", "hypothesis"]).assign(
        label=np.array([*run.task.labels, None])[with_own_labels(pairs, logits, merged)["label"]],
        note=np.where(is_asked, f"write one of: {', '.join(run.task.labels)}", "needs no label"),
    )
    if (pairs["premise_language"] != pairs["language"]).any():
        sheet["premise_language"] = pairs["premise_language"]
    sheet = sheet.iloc[np.lexsort((pd.factorize(pairs["language"])[0], ~is_asked))]
    is_long = max(pairs[name].str.len().max() for name in ("premise", "hypothesis")) > _LONGEST_CELL
    suffix = ".jsonl" if is_long else ".xlsx"
    paths = (run.folder.path / f"to-label{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
    path = next(path for path in paths if not path.exists())
    if run.is_chief:
        write_predictions(path, [(sheet.iloc[:, :1], sheet.iloc[:, 1:])])
    notice(
        f"nothing has changed for {languages}: text alone cannot tell a rare label from the model's bias. Label the "
        f"first {is_asked.sum():,} rows of {path}, and calibrate on that file. If you know how common each label is, "
        f"pass {option('distribution')} instead."
    )


def _stored(run: Trained, languages: Collection[str], replace: bool) -> Calibration:
    """The run's calibration, if these languages may be added to it."""
    try:
        stored = Calibration.read(run.folder.calibration, len(run.task.labels))
    except DamagedFile:
        if not replace:
            raise
        notice(f"{run.folder.calibration} is damaged, so only these languages will be calibrated.")
        return Calibration()
    if not replace and (again := sorted(set(languages) & set(stored.offsets))):
        raise InputError(
            f"{run.folder.path} is already calibrated for {', '.join(again)}. "
            f"Pass {option('replace', True)} to do it again."
        )
    return stored
