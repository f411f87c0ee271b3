"""Predicting and scoring with an export, which answers as it will when it is served."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from pct_tf.data.table import answer_columns, given_languages
from pct_tf.deploy.folders import TASK, latest_version, own_files
from pct_tf.deploy.loaded import LoadedLiteRT, LoadedModel, load_version
from pct_tf.deploy.manifest import read_manifest, searches
from pct_tf.deploy.signature_names import PREMISE_LANGUAGE
from pct_tf.migrations import run_of_export, task_of_export
from pct_tf.progress import notice, progress_bar
from pct_tf.report.origins import leak_warning
from pct_tf.report.result_types import Result, RunSummary
from pct_tf.runs.evaluation import Request
from pct_tf.runs.model_files import file_stamps
from pct_tf.runs.prediction import LEXICAL_CHUNK, TRANSFORMER_CHUNK, Answerer, Answers
from pct_tf.tasks.method import LEXICAL_METHODS

_CHUNK = 256


class Exported:
    """The highest version in a folder."""

    def __init__(self, folder: str | Path) -> None:
        self.path, self.version = latest_version(folder)
        self.manifest = read_manifest(self.path)
        self.task = task_of_export(self.manifest, own_files(self.path) / TASK)

    def answerer(self) -> Answerer:
        rows = LEXICAL_CHUNK if self.manifest["method"] in LEXICAL_METHODS else TRANSFORMER_CHUNK
        return Answerer(
            self.task, self._answer, rows, searches(self.manifest), file_stamps(sorted(self.path.rglob("*")))
        )

    def evaluate(self, request: Request) -> Result:
        """The result is not kept, since a version never changes once it is written."""
        table, test = request.load_labelled(self.task)
        run = self._run_summary()
        test |= {"templates": self.manifest.get("asks_in"), "answers": "labels", "also_in_training": None}
        test["calibrated"] = bool(self.manifest["offsets"])
        if threshold := self.manifest.get("threshold"):
            test["threshold"] = threshold
        notice("an export does not know the pairs that it was trained or calibrated on: score it on others.")
        if warning := leak_warning(run.get("origin"), test):
            notice(warning)
        with progress_bar("evaluating", total=len(table), unit="pair", smoothing=0.05) as bar:
            probabilities, labels, was_cut, *_ = self._answer(table, bar.update)
        if was_cut is not None and was_cut.any():
            notice(f"pairs cut to fit {self.manifest['max_length']} tokens: {was_cut.sum():,}.")
        return request.score(self.task, table, labels, probabilities, run=run, test=test, history=[])[1]

    @cached_property
    def _model(self) -> LoadedModel | LoadedLiteRT:
        return load_version(self.path)

    def _answer(self, pairs: pd.DataFrame, advance: Callable[[int], object]) -> Answers:
        outputs: dict[str, list[Any]] = {}
        for start in range(0, len(pairs), _CHUNK):
            chunk = pairs[start : start + _CHUNK]
            languages = {
                "language": given_languages(chunk).tolist(),
                PREMISE_LANGUAGE: chunk[PREMISE_LANGUAGE].tolist(),
            }
            for name, values in self._model.predict(answer_columns(chunk) | languages).items():
                outputs.setdefault(name, []).extend(values)
            advance(len(chunk))
        labels = pd.Index(self.task.labels).get_indexer(outputs["label"])
        was_cut = np.array(outputs["cut"]) if "cut" in outputs else None
        return Answers(
            np.array(outputs["probabilities"]),
            labels,
            was_cut,
            outputs.get("passages", ()),
            outputs.get("sentences", ()),
        )

    def _run_summary(self) -> RunSummary:
        """The run's, marked so that a report never takes the export for one more seed of it."""
        run = cast(RunSummary, run_of_export(self.manifest))
        name = f"{run.get('name') or self.path.parent.name}-export-{self.version}"
        return run | {"name": name, "export": self.manifest.get("kind", "SavedModel")}
