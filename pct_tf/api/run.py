"""A trained run: predict, evaluate, calibrate and export. TensorFlow starts only when the model is first needed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.errors import InputError, unknown
from pct_tf.export import folders
from pct_tf.export.hugging_face import write_hugging_face
from pct_tf.export.saved_model import write_saved_model
from pct_tf.pairs import ReadOptions, pair_keys, table_hash
from pct_tf.progress import notice
from pct_tf.run import evaluation, prediction
from pct_tf.run.calibration import FEWEST_PAIRS, Calibration, expected_shares, fit_offset
from pct_tf.run.trained import Trained
from pct_tf.settings.method import Method

EXPORT_FORMATS = ("savedmodel", "huggingface")


def load(path: str | Path, *, strategy: str = "auto", method: str | Method | None = None) -> "Run":
    """Open a run folder. It needs no network and no model cache, and `method` only if yours changes prediction."""
    return Run(Trained(path, strategy, method))


class Run:
    """Made by `train` and `load`. Pairs may be a path, DataFrame, list of dicts or Hugging Face dataset."""

    def __init__(self, trained: Trained) -> None:
        self._trained = trained
        # So that scoring the same pairs with and without calibration takes one pass.
        self._last_scored: dict[tuple[str, str, str], np.ndarray] = {}

    @property
    def path(self) -> Path:
        return self._trained.folder.path

    @property
    def labels(self) -> tuple[str, ...]:
        return self._trained.task.labels

    def predict(self, pairs: Any, *, read_options: ReadOptions | None = None) -> pd.DataFrame:
        """A row for each input row: `label`, `probability_NAME` for each label, and `problem` if there is none."""
        return prediction.predict(self._trained, pairs, read_options or ReadOptions())

    def evaluate(
        self,
        test: Any = None,
        *,
        data_dir: str | Path | None = None,
        split: str = "test",
        languages: Sequence[str] | None = None,
        sample: int | None = None,
        sample_seed: int = 0,
        scenario: str = "transfer",
        corpus_name: str | None = None,
        translations: Any = None,
        templates: str | None = None,
        answers: str = "labels",
        calibrated: bool = True,
        read_options: ReadOptions | None = None,
    ) -> dict[str, Any]:
        """Score `test` or the benchmark in `data_dir`, and keep the result and each pair's prediction in the run."""
        request = evaluation.Request(
            test, data_dir, split, languages, sample, sample_seed, scenario, corpus_name, translations, read_options
        )
        templates = templates or self._trained.settings.templates
        if templates not in ("own", "source"):
            raise unknown("templates", templates, ("own", "source"))
        if answers not in ("labels", "vocabulary"):
            raise unknown("answers", answers, ("labels", "vocabulary"))
        method = self._trained.settings.method
        if (answers == "vocabulary" and not method.has_mask) or (templates == "source" and method.is_lexical):
            raise InputError(f"a {method.name} run has no templates or label words to choose among.")
        calibration = self._trained.calibration()
        # Offsets were found for one way of asking, and mean nothing beside the other words of the vocabulary.
        if not calibrated or answers == "vocabulary" or templates != self._trained.settings.templates:
            calibration = Calibration()

        def logits(pairs: pd.DataFrame) -> np.ndarray:
            output = "label_logits" if answers == "labels" else "best_word_logits"
            asked = (output, templates, table_hash(pairs))
            if asked not in self._last_scored:
                self._last_scored = {asked: self._trained.compute_all(output, pairs, "evaluating", templates)}
            return calibration.apply(self._last_scored[asked], pairs["language"])

        asking = {"templates": templates, "answers": answers, "calibrated": bool(calibration.offsets)}
        return evaluation.evaluate(self._trained.folder, request, asking, calibration, logits, self._trained.is_chief)

    def calibrate(
        self,
        pairs: Any = None,
        *,
        data_dir: str | Path | None = None,
        sample: int | None = None,
        distribution: Mapping[str, float] | None = None,
        replace: bool = False,
        read_options: ReadOptions | None = None,
    ) -> dict[str, list[float]]:
        """Store an offset for each language of `pairs`, or of the benchmark's dev split. Labels are not used.

        `distribution` is the share of each label that you expect among such pairs; by default all are equal.
        """
        shares, stored = expected_shares(self.labels, distribution), self._trained.calibration()
        request = evaluation.Request(pairs, data_dir, "dev", sample=sample, sample_seed=1, read_options=read_options)
        table = request.load(self._trained.task, labelled=False)[0]
        counts = table["language"].value_counts()
        if few := sorted(counts.index[counts < FEWEST_PAIRS]):
            message = f"calibration needs {FEWEST_PAIRS} pairs of a language, and there are fewer of {', '.join(few)}."
            if len(few) == len(counts):
                raise InputError(message)
            notice(message)
            table = table[~table["language"].isin(few)].reset_index(drop=True)
        if not replace and (again := sorted(set(table["language"]) & set(stored.offsets))):
            raise InputError(
                f"{self.path} is already calibrated for {', '.join(again)}. Pass --replace to do it again."
            )
        logits, keys = self._trained.compute_all("label_logits", table, "calibrating"), pair_keys(table)
        for language, rows in table.groupby("language", sort=False).indices.items():
            stored.offsets[language] = fit_offset(logits[rows], shares).round(6).tolist()
            stored.pair_keys[language] = keys[rows].tolist()
        if self._trained.is_chief:
            with self._trained.folder.locked(wait_seconds=10):
                stored.write(self._trained.folder.calibration)
        return stored.offsets

    def export(self, out: str | Path, *, to: str = "savedmodel") -> Path:
        """Write a `savedmodel` as the next version under `out`, or a `huggingface` model as `out`."""
        if to not in EXPORT_FORMATS:
            raise unknown("export format", to, EXPORT_FORMATS)
        self._trained.folder.trained_model()
        if to == "huggingface":
            return write_hugging_face(self._trained, folders.unused(out))
        return write_saved_model(self._trained, folders.next_version(out))
