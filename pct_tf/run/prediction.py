"""Answers for a user's rows, a chunk at a time, with every row kept in its place."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pct_tf.pairs import Chunk, ReadOptions, stream_pairs
from pct_tf.progress import notice, progress_bar
from pct_tf.run.threshold import Threshold, decide
from pct_tf.run.trained import Trained

# Rows predicted at a time. The first are few, so that the first answers come soon.
_FIRST_CHUNK, _TRANSFORMER_CHUNK, _LEXICAL_CHUNK = 8, 256, 4096


def predict(trained: Trained, pairs: Any, options: ReadOptions) -> pd.DataFrame:
    labels, results = trained.task.labels, [result for _, result in predict_chunks(trained, pairs, options)]
    result = (
        pd.concat(results, ignore_index=True) if results else _results(labels, None, np.empty((0, len(labels))), [], [])
    )
    return result.set_axis(pairs.index) if isinstance(pairs, pd.DataFrame) and len(pairs) == len(result) else result


def predict_chunks(trained: Trained, source: Any, options: ReadOptions) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The input's own columns, and our results."""
    trained.folder.trained_model()
    labels, calibration, threshold, unanswered = trained.task.labels, trained.calibration(), trained.threshold(), 0
    rows = _LEXICAL_CHUNK if trained.settings.method.is_lexical else _TRANSFORMER_CHUNK
    with progress_bar("predicting", unit="pair") as bar:
        for chunk in _short_first(stream_pairs(source, trained.task, options, chunk_rows=rows)):
            usable = np.array([problem is None for problem in chunk.problems], bool)
            probabilities = np.full((len(usable), len(labels)), np.nan)
            was_cut = np.zeros(len(usable), bool)
            if usable.any():
                pairs = chunk.pairs[usable].reset_index(drop=True)
                logits = trained.compute("label_logits", pairs, bar.update)
                probabilities[usable] = softmax(calibration.apply(logits, pairs["language"]), axis=1)
                was_cut[usable] = trained.predictor().classifier.was_cut
            unanswered += int((~usable).sum())
            yield chunk.original, _results(labels, threshold, probabilities, chunk.problems, was_cut.tolist())
    trained.announce()
    if unanswered:
        notice(f"{unanswered:,} rows have no label; each one's `problem` says why.")


def _results(
    labels: Sequence[str],
    threshold: Threshold | None,
    probabilities: np.ndarray,
    problems: list[str | None],
    was_cut: list[bool],
) -> pd.DataFrame:
    best = zip(decide(np.nan_to_num(probabilities), labels, threshold), problems, strict=True)
    return pd.DataFrame(
        {
            "label": pd.Series([None if problem else labels[index] for index, problem in best], dtype=object),
            **{f"probability_{label}": probabilities[:, index].round(7) for index, label in enumerate(labels)},
            "problem": pd.Series(problems, dtype=object),
            "cut": pd.Series(was_cut, dtype=bool),
        }
    )


def _short_first(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for number, chunk in enumerate(chunks):
        yield from chunk.split(_FIRST_CHUNK) if number == 0 and len(chunk.problems) > _FIRST_CHUNK else [chunk]
