"""An offset to the label logits for each language, found from unlabelled pairs. No TensorFlow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from pct_tf.errors import DamagedFile, InputError, option, unknown
from pct_tf.storage import read_versioned_json, write_json
from pct_tf.tasks.languages import by_language

# Version 2 adds `weights`.
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Calibration:
    offsets: dict[str, list[float]] = field(default_factory=dict)
    # For each language, hashes of the pairs that were used, so that no evaluation scores them.
    pair_keys: dict[str, list[int]] = field(default_factory=dict)
    # For each language, the digest of the weights that its offset was found for.
    weights: dict[str, object] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, label_count: int) -> "Calibration":
        if not path.exists():
            return cls()
        way_out = f"Calibrate again with {option('replace', True)}, or delete the file to go without calibration."
        content = read_versioned_json(path, FORMAT_VERSION, way_out)
        try:
            offsets = {
                code: np.array(row, float).reshape(label_count).tolist() for code, row in content["offsets"].items()
            }
            pair_keys = {code: [int(key, 16) for key in keys.split()] for code, keys in content["pairs"].items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DamagedFile(f"{path} lacks some offsets or pairs. {way_out}") from error
        return cls(by_language(offsets), pair_keys, content.get("weights", {}))

    def write(self, path: Path) -> None:
        pairs = {code: " ".join(f"{key:x}" for key in keys) for code, keys in self.pair_keys.items()}
        content = {"offsets": self.offsets, "pairs": pairs, "weights": self.weights}
        write_json(path, {"format_version": FORMAT_VERSION, **content})

    def used(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys, np.array([key for each in self.pair_keys.values() for key in each], np.uint64))


def expected_shares(labels: Sequence[str], distribution: Mapping[str, float] | None) -> np.ndarray:
    """Counts, percentages or fractions by label, as fractions in the task's order. By default all are equal."""
    for label in distribution or ():
        if label not in labels:
            raise unknown("label", label, labels)
    shares = np.array([distribution.get(label, 0.0) if distribution else 1.0 for label in labels], float)
    if not (np.isfinite(shares) & (shares > 0)).all():
        raise InputError(f"the expected distribution needs a share above 0 for each of {', '.join(labels)}.")
    return shares / shares.sum()


def fit_offset(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The offset with which the pairs' mean probabilities equal `shares`. [pairs, labels] -> [labels]"""

    # Convex, and its gradient is the difference between the two.
    def objective(offset: np.ndarray) -> tuple[float, np.ndarray]:
        shifted = logits + offset
        return logsumexp(shifted, axis=1).mean() - shares @ offset, softmax(shifted, axis=1).mean(0) - shares

    offset = minimize(objective, np.log(shares) - logits.mean(0, dtype=np.float64), jac=True, method="BFGS").x
    return offset - offset.mean()
