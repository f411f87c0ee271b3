"""calibration.json: each language's offsets to the label logits, and the scores that they came from. No TensorFlow."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from pct_tf.errors import DamagedFile, option
from pct_tf.run.shares import fit_answer_offset, fit_offset, label_beliefs
from pct_tf.storage import read_versioned_json, write_json
from pct_tf.tasks.languages import by_language

FORMAT_VERSION = 3


class Scored(NamedTuple):
    """Pairs without their text: a model's logits, [pairs, labels], and each one's label, or -1 for none."""

    logits: np.ndarray
    labels: np.ndarray

    @classmethod
    def from_json(cls, content: dict[str, Any], label_count: int) -> "Scored":
        labels = np.array(content["labels"].split(), int)
        return cls(np.array(content["logits"].split(), float).reshape(len(labels), label_count), labels)

    def to_json(self) -> dict[str, str]:
        return {"logits": " ".join(f"{x:.5f}" for x in self.logits.ravel()), "labels": " ".join(map(str, self.labels))}


@dataclass(frozen=True)
class Calibration:
    """Each field is by language."""

    # With these, the mean probabilities equal the labels' shares.
    offsets: dict[str, list[float]] = field(default_factory=dict)
    # Hashes of the pairs that were used, so that no evaluation scores them.
    pair_keys: dict[str, list[int]] = field(default_factory=dict)
    # The digest of the weights that the offset was found for.
    weights: dict[str, object] = field(default_factory=dict)
    # With these as well, the answers meet the shares.
    answer_offsets: dict[str, list[float]] = field(default_factory=dict)
    # The pairs that were used, from which a wanted precision gets its threshold.
    traffic: dict[str, Scored] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, label_count: int) -> "Calibration":
        if not path.exists():
            return cls()
        way_out = f"Calibrate again with {option('replace', True)}, or delete the file to go without calibration."
        content = read_versioned_json(path, FORMAT_VERSION, way_out)
        try:
            offsets, answer_offsets = (
                {code: np.array(row, float).reshape(label_count).tolist() for code, row in table.items()}
                for table in (content["offsets"], content.get("answer_offsets", {}))
            )
            pair_keys = {code: [int(key, 16) for key in keys.split()] for code, keys in content["pairs"].items()}
            traffic = {code: Scored.from_json(each, label_count) for code, each in content.get("traffic", {}).items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DamagedFile(f"{path} lacks some offsets or pairs. {way_out}") from error
        return cls(by_language(offsets), pair_keys, content.get("weights", {}), answer_offsets, traffic)

    def write(self, path: Path) -> None:
        content = {name: getattr(self, name) for name in ("offsets", "answer_offsets", "weights")}
        content["pairs"] = {code: " ".join(f"{key:x}" for key in keys) for code, keys in self.pair_keys.items()}
        content["traffic"] = {code: scored.to_json() for code, scored in self.traffic.items()}
        write_json(path, {"format_version": FORMAT_VERSION, **content})

    def with_language(
        self, code: str, scored: Scored, shares: np.ndarray | None, by_answers: bool = True
    ) -> "Calibration":
        """Fit one language. With no `shares`, its labelled pairs tell them."""
        if shares is None:
            # Half a pair more of each label keeps one that was not seen possible.
            counts = label_beliefs(*scored).sum(0) + 0.5
            shares = counts / counts.sum()
        offset = fit_offset(scored.logits, shares)
        further = fit_answer_offset(scored.logits + offset, shares) if by_answers else 0 * offset
        return replace(
            self,
            offsets=self.offsets | {code: offset.round(6).tolist()},
            answer_offsets=self.answer_offsets | {code: further.round(6).tolist()},
            traffic=self.traffic | {code: scored},
        )

    def shares(self, code: str) -> np.ndarray | None:
        """The labels' shares in a language, if it was calibrated for them."""
        return softmax(self.traffic[code].logits + self.offsets[code], axis=1).mean(0) if code in self.traffic else None

    def used(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys, np.array([key for each in self.pair_keys.values() for key in each], np.uint64))
