"""A trained run: predict, evaluate, calibrate and export. TensorFlow starts only when the model is first needed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pct_tf import corpus
from pct_tf.errors import InputError, unknown
from pct_tf.progress import notice, progress_bar
from pct_tf.training import evaluation
from pct_tf.training.calibration import FEWEST_PAIRS, Calibration, expected_shares, fit_offset
from pct_tf.training.run_folder import RunFolder
from pct_tf.training.settings import Execution
from pct_tf.training.strategy import start_devices
from pct_tf.training.system import System, prepare_system

if TYPE_CHECKING:
    from pct_tf.training.predictor import Predictor

# Rows predicted at a time. The first are few, so that the first answers come soon.
_FIRST_CHUNK, _TRANSFORMER_CHUNK, _LEXICAL_CHUNK = 8, 256, 4096


def load(path: str | Path, *, strategy: str = "auto") -> "Run":
    """Open a run folder. It needs no network and no model cache."""
    return Run(path, strategy)


class Run:
    """Made by `train` and `load`. Pairs may be a path, DataFrame, list of dicts or Hugging Face dataset."""

    def __init__(self, path: str | Path, strategy: str, system: System | None = None) -> None:
        self._folder = RunFolder(path)
        self._settings = self._folder.settings()
        self._task = self._folder.task()
        self._strategy = Execution(strategy=strategy).strategy
        self._fresh_system = system
        self._loaded: Predictor | None = None
        # So that scoring the same pairs with and without calibration takes one pass.
        self._last_scored: dict[tuple[str, str, str], np.ndarray] = {}

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def labels(self) -> tuple[str, ...]:
        return self._task.labels

    def predict(self, pairs: Any, *, read_options: corpus.ReadOptions | None = None) -> pd.DataFrame:
        """A row for each input row: `label`, `probability_NAME` for each label, and `problem` if there is none."""
        results = [result for _, result in self._predict_chunks(pairs, read_options or corpus.ReadOptions())]
        result = (
            pd.concat(results, ignore_index=True) if results else self._results(np.empty((0, len(self.labels))), [])
        )
        return result.set_axis(pairs.index) if isinstance(pairs, pd.DataFrame) and len(pairs) == len(result) else result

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
        read_options: corpus.ReadOptions | None = None,
    ) -> dict[str, Any]:
        """Score `test` or the benchmark in `data_dir`, and keep the result and each pair's prediction in the run."""
        request = evaluation.Request(
            test, data_dir, split, languages, sample, sample_seed, scenario, corpus_name, translations, read_options
        )
        templates = templates or self._settings.templates
        if templates not in ("own", "source"):
            raise unknown("templates", templates, ("own", "source"))
        if answers not in ("labels", "vocabulary"):
            raise unknown("answers", answers, ("labels", "vocabulary"))
        method, lexical = self._settings.method, self._settings.is_lexical
        if (answers == "vocabulary" and (lexical or method == "ft")) or (templates == "source" and lexical):
            raise InputError(f"a {method} run has no templates or label words to choose among.")
        calibration = Calibration.read(self._folder.calibration)
        # Offsets were found for one way of asking, and mean nothing beside the other words of the vocabulary.
        if not calibrated or answers == "vocabulary" or templates != self._settings.templates:
            calibration = Calibration()

        def logits(pairs: pd.DataFrame) -> np.ndarray:
            output = "label_logits" if answers == "labels" else "best_word_logits"
            asked = (output, templates, corpus.table_hash(pairs))
            if asked not in self._last_scored:
                self._last_scored = {asked: self._compute_all(output, pairs, "evaluating", templates)}
            return calibration.apply(self._last_scored[asked], pairs["language"])

        asking = {"templates": templates, "answers": answers, "calibrated": bool(calibration.offsets)}
        return evaluation.evaluate(self._folder, request, asking, calibration, logits, self._is_chief())

    def calibrate(
        self,
        pairs: Any = None,
        *,
        data_dir: str | Path | None = None,
        sample: int | None = None,
        distribution: Mapping[str, float] | None = None,
        replace: bool = False,
        read_options: corpus.ReadOptions | None = None,
    ) -> dict[str, list[float]]:
        """Store an offset for each language of `pairs`, or of the benchmark's dev split. Labels are not used.

        `distribution` is the share of each label that you expect among such pairs; by default all are equal.
        """
        shares, stored = expected_shares(self.labels, distribution), Calibration.read(self._folder.calibration)
        request = evaluation.Request(pairs, data_dir, "dev", sample=sample, sample_seed=1, read_options=read_options)
        table = request.load(self._task, labelled=False)[0]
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
        logits, keys = self._compute_all("label_logits", table, "calibrating"), corpus.pair_keys(table)
        for language, rows in table.groupby("language", sort=False).indices.items():
            stored.offsets[language] = fit_offset(logits[rows], shares).round(6).tolist()
            stored.pair_keys[language] = keys[rows].tolist()
        if self._is_chief():
            with self._folder.locked(wait_seconds=10):
                stored.write(self._folder.calibration)
        return stored.offsets

    def export(self, out: str | Path, *, to: str = "savedmodel") -> Path:
        """Write a `savedmodel` as the next version under `out`, or a `huggingface` model as `out`."""
        from pct_tf.serving.export import export

        return export(self, out, to)

    def _predict_chunks(self, source: Any, options: corpus.ReadOptions) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """The input's own columns and our results, a chunk at a time."""
        self._folder.trained_model()
        calibration, unanswered = Calibration.read(self._folder.calibration), 0
        rows = _LEXICAL_CHUNK if self._settings.is_lexical else _TRANSFORMER_CHUNK
        with progress_bar("predicting", unit="pair") as bar:
            for chunk in _short_first(corpus.stream_pairs(source, self._task, options, chunk_rows=rows)):
                usable = np.array([problem is None for problem in chunk.problems], bool)
                probabilities = np.full((len(usable), len(self.labels)), np.nan)
                if usable.any():
                    pairs = chunk.pairs[usable].reset_index(drop=True)
                    logits = self._compute("label_logits", pairs, bar.update)
                    probabilities[usable] = softmax(calibration.apply(logits, pairs["language"]), axis=1)
                unanswered += int((~usable).sum())
                yield chunk.original, self._results(probabilities, chunk.problems)
        if self._loaded is not None:
            self._loaded.system.announce()
        if unanswered:
            notice(f"{unanswered:,} rows have no label; each one's `problem` says why.")

    def _results(self, probabilities: np.ndarray, problems: list[str | None]) -> pd.DataFrame:
        best = zip(np.nan_to_num(probabilities).argmax(1), problems, strict=True)
        return pd.DataFrame(
            {
                "label": pd.Series([None if problem else self.labels[index] for index, problem in best], dtype=object),
                **{f"probability_{label}": probabilities[:, index].round(7) for index, label in enumerate(self.labels)},
                "problem": pd.Series(problems, dtype=object),
            }
        )

    def _compute_all(self, output: str, pairs: pd.DataFrame, doing: str, templates: str | None = None) -> np.ndarray:
        system = self._predictor().system
        with progress_bar(doing, total=len(pairs), unit="pair", smoothing=0.05) as bar:
            values = self._compute(output, pairs, bar.update, templates)
        system.announce()
        return values

    def _compute(
        self, output: str, pairs: pd.DataFrame, advance: Callable[[int], object], templates: str | None = None
    ) -> np.ndarray:
        if (templates or self._settings.templates) == "source":
            pairs = pairs.assign(language=self._task.source_language)
        return self._predictor().compute(output, pairs, advance)

    def _predictor(self) -> "Predictor":
        if self._loaded is None:
            build = prepare_system(self._task, self._settings, self._folder.trained_model())
            devices = start_devices(self._strategy)
            from pct_tf.training.predictor import Predictor

            with devices.strategy.scope():
                self._loaded = Predictor(self._fresh_system or build(), devices)
        return self._loaded

    def _is_chief(self) -> bool:
        return self._strategy != "multi-worker" or start_devices(self._strategy).is_chief


def _short_first(chunks: Iterator[corpus.Chunk]) -> Iterator[corpus.Chunk]:
    for number, chunk in enumerate(chunks):
        yield from chunk.split(_FIRST_CHUNK) if number == 0 and len(chunk.problems) > _FIRST_CHUNK else [chunk]
