"""A trained run: predict, evaluate, calibrate and export. TensorFlow starts only when the model is first needed."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.data.options import ReadOptions
from pct_tf.data.table import answer_columns, table_hash
from pct_tf.deploy import folders
from pct_tf.deploy.agreement import announce_agreement, choose_check
from pct_tf.deploy.hugging_face import write_hugging_face
from pct_tf.deploy.litert import write_litert
from pct_tf.deploy.saved_model import write_saved_model
from pct_tf.errors import InputError, option, unknown
from pct_tf.own_task.calibration import Calibration, expected_shares
from pct_tf.report.result_types import Result, Testing
from pct_tf.runs import evaluation, prediction
from pct_tf.runs.calibrate import calibrate_on_benchmark, calibrate_on_file
from pct_tf.runs.model_files import file_stamps
from pct_tf.runs.set_threshold import announce_threshold, set_threshold
from pct_tf.runs.trained import Trained
from pct_tf.runs.validation import read_validation
from pct_tf.tasks.method import Method
from pct_tf.training.classifier import label_logits

EXPORT_FORMATS = ("savedmodel", "litert", "huggingface")


def load(path: str | Path, *, strategy: str = "auto", method: str | Method | None = None) -> "Run":
    """Open a run folder. It needs no network and no model cache, and `method` only if yours changes prediction."""
    return Run(Trained(path, strategy, method))


class Run:
    """Made by `train` and `load`. Pairs may be a path, DataFrame, list of dicts or Hugging Face dataset."""

    def __init__(self, trained: Trained) -> None:
        self._opened = trained
        # So that scoring the same pairs with and without calibration takes one pass.
        self._last_scored: dict[tuple[str, str, str], np.ndarray] = {}

    @property
    def _trained(self) -> Trained:
        """The run as it is on disk now, so that no answer comes from weights that it no longer has."""
        if (present := self._opened.as_on_disk()) is not self._opened:
            self._opened, self._last_scored = present, {}
        return present

    @property
    def path(self) -> Path:
        return self._opened.folder.path

    @property
    def labels(self) -> tuple[str, ...]:
        return self._trained.task.labels

    @property
    def validation(self) -> dict[str, Any] | None:
        """The held-out or cross-validated scores that training ended with, under `systems`. None if it had none."""
        return read_validation(self._trained.folder)

    def predict(self, pairs: Any, *, read_options: ReadOptions | None = None) -> pd.DataFrame:
        """A row for each input row: `label`, each `probability_NAME`, `problem`, `cut`, `passages`, `sentences`."""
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
        rescore: bool = False,
        read_options: ReadOptions | None = None,
    ) -> Result:
        """Score `test` or the benchmark in `data_dir`, and keep the result and each pair's prediction in the run.

        A result that the run holds is read back if nothing that it depends on has changed, unless `rescore` is set.
        """
        if rescore:
            self._last_scored = {}
        request = evaluation.Request(
            test, data_dir, split, languages, sample, sample_seed, scenario, corpus_name, translations, read_options
        )
        if templates not in (None, "own", "source"):
            raise unknown("templates", templates, ("own", "source"))
        templates = templates or self._trained.asks_in
        if answers not in ("labels", "vocabulary"):
            raise unknown("answers", answers, ("labels", "vocabulary"))
        method = self._trained.settings.method
        if (answers == "vocabulary" and not method.has_mask) or (templates == "source" and method.is_lexical):
            raise InputError(f"a {method.name} run has no templates or label words to choose among.")
        # Offsets were found for one way of asking, and mean nothing beside the other words of the vocabulary.
        applies = calibrated and answers == "labels" and templates == self._trained.asks_in
        calibration = self._trained.calibration() if applies else Calibration()

        def logits(pairs: pd.DataFrame) -> np.ndarray:
            output = label_logits if answers == "labels" else evaluation.best_word_logits
            asked = (
                answers,
                templates,
                hashlib.sha256(json.dumps([table_hash(pairs), answer_columns(pairs)]).encode()).hexdigest(),
            )
            if asked not in self._last_scored:
                self._last_scored = {asked: self._trained.compute_all(output, pairs, "evaluating", templates)}
            return self._last_scored[asked]

        how_asked: Testing = {"templates": templates, "answers": answers, "calibrated": bool(calibration.offsets)}
        if code := self._trained.edited_code:
            how_asked["code"] = code
        threshold = self._trained.threshold(calibration) if answers == "labels" else None
        return evaluation.evaluate(
            self._trained.folder, request, how_asked, calibration, threshold, logits, self._trained.is_chief, rescore
        )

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
        """Fit each language of `pairs`, or of the benchmark's dev split, to its labels' shares, and give the offsets.

        The shares are those of `distribution` or of the benchmark, or are estimated from the pairs that have a label.
        A language with none of these stays as it is, and a sheet of pairs to label is written into the run.
        """
        evaluation.check_one_source(pairs, data_dir)
        trained, shares = self._trained, expected_shares(self.labels, distribution) if distribution else None
        before = file_stamps([trained.folder.calibration])
        if data_dir is not None:
            offsets = calibrate_on_benchmark(trained, data_dir, sample, shares, replace)
        else:
            offsets = calibrate_on_file(trained, pairs, read_options or ReadOptions(), sample, shares, replace)
        if file_stamps([trained.folder.calibration]) != before and not trained.stale_languages():
            announce_threshold(trained)
        return offsets

    def set_threshold(
        self,
        label: str | None,
        *,
        at: float | None = None,
        wanted_precision: float | None = None,
        pairs: Any = None,
        read_options: ReadOptions | None = None,
    ) -> dict[str, Any] | None:
        """Answer `label` just when its probability is `at` or above, or high enough for `wanted_precision`.

        Returns the threshold, with its precision and recall on the labelled `pairs`, or else on those that calibrated
        the run, or else on its held-out ones. A run has one threshold, and the label None removes it.
        """
        if label is None:
            with (folder := self._trained.folder).locked(wait_seconds=60):
                for path in (folder.threshold, folder.threshold.with_suffix(".parquet")):
                    path.unlink(missing_ok=True)
            return None
        return set_threshold(self._trained, label, at, wanted_precision, pairs, read_options or ReadOptions())

    def export(
        self,
        out: str | Path,
        *,
        to: str = "savedmodel",
        int8_embeddings: bool = False,
        check: Any = None,
        read_options: ReadOptions | None = None,
    ) -> Path:
        """Write a `savedmodel` or a `litert` model as the next version under `out`, or a `huggingface` one as `out`.

        An export in 8 bits is compared with the run on the pairs of `check`, or else on those of its last evaluation.
        """
        if to not in EXPORT_FORMATS:
            raise unknown("export format", to, EXPORT_FORMATS)
        in_int8 = int8_embeddings or to == "litert"
        if int8_embeddings and to == "huggingface":
            raise InputError(f"{option('int8_embeddings', True)} is for a SavedModel.")
        if check is not None and not in_int8:
            ways = f"{option('to', 'litert')} or {option('int8_embeddings', True)}"
            raise InputError(f"{option('check')} is for an export in 8 bits: {ways}.")
        trained = self._trained
        trained.folder.trained_model()
        if to == "huggingface":
            return write_hugging_face(trained, folders.unused(out))
        version = folders.next_version(out)
        if not in_int8:
            return write_saved_model(trained, version)
        write = write_litert if to == "litert" else write_saved_model
        announce_agreement(write(trained, version, choose_check(trained, check, read_options or ReadOptions())))
        return version
