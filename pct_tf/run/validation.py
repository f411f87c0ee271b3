"""validation.json: how a run did on the pairs that it had not learned from. No TensorFlow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pct_tf.analysis.overlap import cross_validated_overlap, overlap_answers
from pct_tf.analysis.validation import MAJORITY, MODEL, OVERLAP, compare_answers
from pct_tf.models.classifier import HeldOut
from pct_tf.run.folder import RunFolder
from pct_tf.storage import read_versioned_json, write_json

FORMAT_VERSION = 1


def write_validation(
    folder: RunFolder, held_out: HeldOut, train: pd.DataFrame, labels: Sequence[str], chose_epoch: bool
) -> None:
    pairs, logits, folds = held_out
    count = len(labels)
    answers = {
        MODEL: logits.argmax(1),
        MAJORITY: np.full(len(pairs), np.bincount(train["label"]).argmax()),
        OVERLAP: overlap_answers(train, pairs, count)
        if folds is None
        else cross_validated_overlap(pairs, count, folds),
    }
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


def read_validation(folder: RunFolder) -> dict[str, Any] | None:
    if not folder.validation.exists():
        return None
    return read_versioned_json(folder.validation, FORMAT_VERSION, "Delete it: the run predicts without it.")
