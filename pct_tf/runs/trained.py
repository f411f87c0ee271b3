"""A run folder with its model, which is loaded when first needed. Users get it wrapped in `Run`."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pct_tf.errors import InputError, option
from pct_tf.own_task.calibration import Calibration
from pct_tf.own_task.threshold import Threshold, make_postprocessor
from pct_tf.pct.questions import in_templates
from pct_tf.progress import progress_bar
from pct_tf.runs.families import prepare_classifier
from pct_tf.runs.folder import RunFolder
from pct_tf.runs.model_files import file_stamps
from pct_tf.runs.own_method import find_method
from pct_tf.runs.replacement import finish_replacement
from pct_tf.tasks.method import Method
from pct_tf.tasks.processing import Postprocessor
from pct_tf.tasks.settings import Execution
from pct_tf.training.classifier import Computed, Output
from pct_tf.training.detection import is_chief
from pct_tf.training.runtime import release_freed_memory
from pct_tf.training.strategy import start_devices

if TYPE_CHECKING:
    from pct_tf.training.predictor import Predictor


class Trained:
    def __init__(
        self, path: str | Path, strategy: str, method: str | Method | None = None, predictor: "Predictor | None" = None
    ) -> None:
        """`method` brings the class of a user's own method. A `predictor` from training spares loading the weights."""
        self.folder = RunFolder(path)
        finish_replacement(self.folder)
        self.stamps = self._file_stamps()
        self.settings = self.folder.settings()
        self.task = self.folder.task()
        self._trained_templates = self.folder.record().trained_templates
        self.strategy = Execution(strategy=strategy).strategy
        self._predictor = predictor
        if method is not None:
            given, stored = find_method(method, self.strategy), self.settings.method
            if given.is_pct_or_cloze and stored.is_pct_or_cloze:
                given = stored
            if not given.is_same(stored):
                raise InputError(f"{self.folder.path} was trained with {stored.summary}, not with {given.summary}.")
            self.settings = dataclasses.replace(self.settings, method=given)

    def as_on_disk(self) -> "Trained":
        """This object or, if the run's weights, task or settings have changed since it was opened, a new one."""
        if self.stamps == self._file_stamps():
            return self
        return Trained(self.folder.path, self.strategy, self.settings.method if self.settings.method.model else None)

    def _file_stamps(self) -> list[list[object]]:
        return file_stamps([self.folder.record_file, self.folder.task_file, *sorted(self.folder.model.glob("*"))])

    @property
    def is_chief(self) -> bool:
        return is_chief(self.strategy)

    @property
    def asks_in(self) -> str:
        """Which template asks a language by default: its `own`, the `source` language's, or a `trained` one."""
        if self._trained_templates is None:
            return self.settings.templates
        return "source" if self._trained_templates == [self.task.source_language] else "trained"

    def template_languages(self, asks_in: str | None = None) -> list[str] | None:
        """List the languages whose templates are used. The first also asks all others. None stands for all."""
        by_name = {"own": None, "source": [self.task.source_language], "trained": self._trained_templates}
        return by_name[asks_in or self.asks_in]

    @property
    def edited_code(self) -> str | None:
        """The digest of the user's class as it was given, if that is not the code that trained the run."""
        given, stored = self.settings.method.code, self.folder.settings().method.code
        return given if stored and given != stored else None

    def calibration(self) -> Calibration:
        calibration = Calibration.read(self.folder.calibration, len(self.task.labels))
        if stale := self.stale_languages(calibration):
            raise InputError(
                f"the offsets of {', '.join(stale)} were found for other weights than {self.folder.path} has now. "
                f"Calibrate them again with {option('replace', True)}, or delete {self.folder.calibration}."
            )
        return calibration

    def stale_languages(self, calibration: Calibration | None = None) -> list[str]:
        """List the languages that were calibrated for other weights."""
        calibration = calibration or Calibration.read(self.folder.calibration, len(self.task.labels))
        weights = calibration.weights and self.folder.weights_digest()["digest"]
        return [code for code, fitted_to in calibration.weights.items() if weights not in (None, fitted_to)]

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the run's lock, and refuse if it is no longer the run that was opened."""
        with self.folder.locked(wait_seconds=60):
            if self.stamps != self._file_stamps():
                raise InputError(f"{self.folder.path} was trained again meanwhile, so nothing was set. Try again.")
            yield

    def threshold(self, calibration: Calibration | None = None) -> Threshold | None:
        """The threshold under this calibration, by default the run's."""
        stored = Threshold.read(self.folder.threshold, self.task.labels)
        return stored.under(calibration or self.calibration(), self.task) if stored else None

    def postprocessor(self) -> Postprocessor:
        calibration = self.calibration()
        return make_postprocessor(self.task, calibration, self.threshold(calibration))

    def predictor(self) -> "Predictor":
        """Load the model, on the first call."""
        if self._predictor is None:
            weights = self.folder.trained_model()
            if self.folder.record().needs_class and self.settings.method.model is None:
                raise InputError(
                    f"{self.folder.path} was trained with {self.settings.method.summary}, which changes how it "
                    f"predicts. Pass that Method as {option('method', flag='--method MODULE:NAME')}."
                )
            build = prepare_classifier(self.task, self.settings, weights)
            devices = start_devices(self.strategy)

            with devices.strategy.scope():
                classifier = build()
                self._predictor = classifier.predictor_class(classifier, devices)
        return self._predictor

    def unload(self) -> None:
        """Free the model's memory. It is loaded again when it is next needed."""
        self._predictor = None
        release_freed_memory()

    def compute(
        self, output: Output, pairs: pd.DataFrame, advance: Callable[[int], object] = int, templates: str | None = None
    ) -> Computed:
        """Compute an output of the model for the pairs. `templates` overrides `asks_in`."""
        return self.predictor().compute(output, in_templates(pairs, self.template_languages(templates)), advance)

    def compute_all(self, output: Output, pairs: pd.DataFrame, doing: str, templates: str | None = None) -> np.ndarray:
        """As `compute`, with a progress bar, and then any notices about these pairs."""
        self.predictor()
        with progress_bar(doing, total=len(pairs), unit="pair", smoothing=0.05) as bar:
            values = self.compute(output, pairs, bar.update, templates).values
        self.announce()
        return values

    def announce(self) -> None:
        if self._predictor is not None:
            self._predictor.classifier.announce()
