"""A probability from which one label is the answer, and below which it never is. No TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pct_tf.answering.steps import Deciding
from pct_tf.errors import DamagedFile, InputError
from pct_tf.run.calibration import Calibration
from pct_tf.storage import read_versioned_json, write_json
from pct_tf.tasks import Task
from pct_tf.tasks.languages import language_codes

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Threshold:
    label: str
    probability: float
    # Hashes of the pairs of a file that it was chosen on.
    pair_keys: tuple[int, ...] = ()

    @classmethod
    def read(cls, path: Path, labels: Sequence[str]) -> "Threshold | None":
        if not path.exists():
            return None
        way_out = "Set the threshold again, or delete the file to go without."
        content = read_versioned_json(path, FORMAT_VERSION, way_out)
        label, probability = content.get("label", ""), content.get("probability")
        if label not in labels or not isinstance(probability, float) or not 0 < probability < 1:
            raise DamagedFile(f"{path} needs one of the run's labels, and a probability between 0 and 1. {way_out}")
        return cls(label, probability, tuple(int(key, 16) for key in content.get("pairs", "").split()))

    def write(self, path: Path) -> None:
        pairs = " ".join(f"{key:x}" for key in self.pair_keys)
        write_json(path, {"format_version": FORMAT_VERSION, **self.to_json(), "pairs": pairs})

    def to_json(self) -> dict[str, Any]:
        return {"label": self.label, "probability": self.probability}


def make_deciding(task: Task, calibration: Calibration, threshold: Threshold | None) -> Deciding:
    rule = threshold.to_json() if threshold else None
    return Deciding(task.labels, task.source_language, language_codes(), calibration.offsets, rule)


def lowest_threshold(probabilities: np.ndarray, is_label: np.ndarray, weights: np.ndarray, precision: float) -> float:
    """The threshold that finds the most pairs of a label with this precision. All three arrays are [pairs]."""
    values, places = np.unique(-probabilities, return_inverse=True)
    values = -values
    hits = np.cumsum(np.bincount(places, weights * is_label))
    precisions = hits / np.cumsum(np.bincount(places, weights))
    if not (enough := np.flatnonzero(precisions >= precision - 1e-9)).size:
        raise InputError(
            f"no threshold reaches a precision of {precision:g} on these {len(places):,} pairs: the highest is "
            f"{precisions.max():.2f}. Ask for less, or train on more pairs."
        )
    # Of those that find as many, the highest; and half way to the next pair, so that rounding moves none across.
    last = enough[hits[enough].argmax()]
    return float(np.clip((values[last] + np.append(values, 0.0)[last + 1]) / 2, 1e-9, 1 - 1e-9))
