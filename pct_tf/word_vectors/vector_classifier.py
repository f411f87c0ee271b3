"""A word-vector network as a Classifier."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.errors import InputError, option
from pct_tf.progress import notice
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import Task
from pct_tf.training.batching import BatchPlan, Layout
from pct_tf.training.classifier import NumberedBatches
from pct_tf.training.predictor import Predictor
from pct_tf.word_vectors import length_batches as batches
from pct_tf.word_vectors import stored
from pct_tf.word_vectors.lookup import LexicalTextModule, PieceLookup, WordLookup
from pct_tf.word_vectors.matching_networks import MATCHING_NETWORKS
from pct_tf.word_vectors.networks import NETWORKS
from pct_tf.word_vectors.piece_table import PieceTable
from pct_tf.word_vectors.vector_table import FIRST_WORD_ROW
from pct_tf.word_vectors.words import check_spaced_language

_TEXTS_AT_ONCE = 16_384
# More unknown words than this share draw a notice.
_UNKNOWN_SHARE = 0.25


class LexicalClassifier:
    needs_class = False
    predictor_class: Any = Predictor

    def __init__(
        self, task: Task, settings: Settings, table: stored.Table, weights: dict[str, np.ndarray] | None
    ) -> None:
        self._settings, self._table = settings, table
        self.lookup = PieceLookup(table.tokenizer) if isinstance(table, PieceTable) else WordLookup(table.words)
        self.model = (MATCHING_NETWORKS if settings.matching else NETWORKS)[settings.method.kind](
            table.matrix,
            len(task.labels),
            hidden_size=settings.hidden_size,
            dropout=settings.dropout,
            seed=settings.seed,
        )
        if weights is not None:
            for variable in self.model.trainable_variables:
                variable.assign(stored.weight(weights, variable.name, tuple(variable.shape)))
        self._cut = 0
        self._seen: Counter[str] = Counter()
        self._unknown: Counter[str] = Counter()

    def training_dataset(
        self, pairs: pd.DataFrame, plan: BatchPlan, layout: Layout, first_step: int
    ) -> tf.data.Dataset:
        encoded = self._encode(pairs)[0]
        self.announce()
        share = self._settings.code_switching
        switch = batches.CodeSwitching(self._table.matrix, encoded, share) if share else None
        return batches.training_dataset(encoded, pairs["label"].to_numpy(), plan, layout, first_step, switch)

    def prediction_batches(self, pairs: pd.DataFrame, layout: Layout) -> tuple[NumberedBatches, np.ndarray]:
        encoded, was_cut = self._encode(pairs)
        return batches.prediction_batches(encoded, layout, self._settings.max_length), was_cut

    def pair_bytes(self, pairs: pd.DataFrame) -> float:
        return 200.0 * self._settings.max_length * self._settings.hidden_size

    def announce(self) -> None:
        if self._cut:
            notice(f"{self._cut:,} sentences were cut to {self._settings.max_length} words or pieces.")
        for language, count in self._seen.items():
            if self._unknown[language] > _UNKNOWN_SHARE * count:
                notice(
                    f"{self._unknown[language] / count:.0%} of the words read as {language} have no vector. "
                    "Check the language, or use vectors that were trained on more text."
                )
        self._cut, self._seen, self._unknown = 0, Counter(), Counter()

    def save(self, folder: Path) -> None:
        weights = {variable.name: np.asarray(variable) for variable in self.model.trainable_variables}
        stored.write(folder, stored.Stored(self._table, weights, self._settings.vectors, self._settings.hidden_size))

    def text_module(self) -> tf.Module:
        return LexicalTextModule(self.model, self.lookup, self._settings.max_length)

    def _encode(self, pairs: pd.DataFrame) -> tuple[batches.Pairs, np.ndarray]:
        """Give the pairs' rows of the table, and whether each pair was cut."""
        known, asked = self.lookup.languages, {*pairs["language"].unique(), *pairs["premise_language"].unique()}
        if known and (missing := sorted(asked - set(known))):
            if len(missing) == 1:
                check_spaced_language(missing[0])
            raise InputError(
                f"this run has word vectors for {','.join(known)}, and none for {', '.join(missing)}. "
                f"Leave those pairs out (for a benchmark, by {option('languages')}), or train with "
                f"{option('vectors')} naming another folder, which has theirs too."
            )
        premise, premise_cut = self._sentences(pairs["premise"], pairs["premise_language"])
        hypothesis, hypothesis_cut = self._sentences(pairs["hypothesis"], pairs["language"])
        return {"premise": premise, "hypothesis": hypothesis}, premise_cut | hypothesis_cut

    def _sentences(self, texts: pd.Series, languages: pd.Series) -> tuple[batches.Sentences, np.ndarray]:
        """Each text in its own language's words."""
        ids, lengths = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            chunk = (tf.constant(column.iloc[start : start + _TEXTS_AT_ONCE].tolist()) for column in (texts, languages))
            rows = self.lookup(*chunk)
            ids.append(rows[:, : self._settings.max_length].values.numpy())
            lengths.append(rows.row_lengths().numpy())
        counts, most = np.concatenate(lengths), self._settings.max_length
        sentences = batches.Sentences(np.concatenate(ids), np.minimum(counts, most))
        self._cut += int((counts > most).sum())
        if isinstance(self._table, PieceTable):
            return sentences, counts > most
        codes, names = pd.factorize(languages)
        of_words = np.repeat(codes, sentences.lengths)
        for counter, counted in ((self._seen, of_words), (self._unknown, of_words[sentences.ids < FIRST_WORD_ROW])):
            counter.update(dict(zip(names, np.bincount(counted, minlength=len(names)).tolist(), strict=True)))
        return sentences, counts > most
