"""validation.json: how a run did on the pairs that it had not learned from. No TensorFlow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pct_tf.data.grid import shorten
from pct_tf.data.table import among, pair_keys, take
from pct_tf.progress import notice
from pct_tf.report.overlap import cross_validated_overlap, overlap_answers
from pct_tf.report.verdict import MAJORITY, MODEL, OVERLAP, compare_answers
from pct_tf.runs.folder import RunFolder
from pct_tf.storage import read_versioned_json, write_json
from pct_tf.training.classifier import HeldOut

FORMAT_VERSION = 1
_MOST_DOUBTED = 5


def write_validation(
    folder: RunFolder,
    held_out: HeldOut,
    train: pd.DataFrame,
    labels: Sequence[str],
    chose_epoch: bool,
    earlier_keys: np.ndarray | None,
) -> None:
    """Score the held-out pairs, less any that this run or the one that it started from was trained on."""
    (pairs, logits, folds), count = held_out, len(labels)
    seen = among(pairs, pair_keys(train)) if folds is None else np.zeros(len(pairs), bool)
    if earlier_keys is not None:
        seen |= among(pairs, earlier_keys)
    if seen.any():
        notice(
            f"{seen.sum():,} of {len(pairs):,} pairs are left out of the closing score: the model was trained on them."
        )
    if seen.any() and pairs["label"][~seen].nunique() < 2:
        return
    answers = {
        MODEL: logits.argmax(1),
        MAJORITY: np.full(len(pairs), np.bincount(train["label"]).argmax()),
        OVERLAP: overlap_answers(train, pairs, count)
        if folds is None
        else cross_validated_overlap(pairs, count, folds),
    }
    pairs, logits, answers = take(pairs, ~seen), logits[~seen], {name: own[~seen] for name, own in answers.items()}
    content = {
        "format_version": FORMAT_VERSION,
        "kind": "held out" if folds is None else "cross-validated",
        "pairs": len(pairs),
        "languages": sorted(set(pairs["premise_language"])),
        "chose_epoch": chose_epoch,
        "systems": compare_answers(pairs, answers, labels),
        "training_counts": np.bincount(train["label"], minlength=count).tolist(),
        "truth": pairs["label"].tolist(),
        "probabilities": softmax(logits, axis=1).astype(float).round(6).tolist(),
    }
    write_json(folder.validation, content)


def doubted_rows(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Find the few pairs whose label gets under half of an even chance from held-out logits, the worst first."""
    chances = softmax(logits, axis=1)[np.arange(len(labels)), labels]
    worst = np.argsort(chances, kind="stable")[:_MOST_DOUBTED]
    return worst[chances[worst] < 0.5 / logits.shape[1]]


def announce_doubts(held_out: HeldOut, labels: Sequence[str]) -> None:
    pairs, logits, _ = held_out
    lines = [
        f"  {shorten(pair.premise, 50)} / {shorten(pair.hypothesis, 50)}: "
        f"{labels[pair.label]!r}, and more like {labels[logits[pair.Index].argmax()]!r}"
        for pair in pairs.iloc[doubted_rows(logits, pairs["label"].to_numpy())].itertuples()
    ]
    if lines:
        notice("\n".join(["check the labels of these pairs, which go against the others:", *lines]))


def read_validation(folder: RunFolder) -> dict[str, Any] | None:
    if not folder.validation.exists():
        return None
    return read_versioned_json(folder.validation, FORMAT_VERSION, "Delete it: the run predicts without it.")
