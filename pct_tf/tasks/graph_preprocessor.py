"""`Preprocessor` in TensorFlow ops, for training, a run's predictions and the SavedModel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from pct_tf.tasks.processing import Preprocessor, Segment

FIXED, TEXT, PREMISE, HYPOTHESIS = range(4)
_CHUNK = 4096


@dataclass(frozen=True)
class Questions:
    """Many questions end to end: question i is `ids[starts[i] : starts[i] + lengths[i]]`."""

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    # Where in each question the answer is read: at the mask, or at the first token if it has none.
    mask_positions: np.ndarray
    was_cut: np.ndarray
    # The number of each question's template.
    templates: np.ndarray
    # The id that fills the rest of a row.
    pad: int

    def __getitem__(self, index: int) -> np.ndarray:
        return self.ids[self.starts[index] : self.starts[index] + self.lengths[index]]


class _Tables:
    """Templates as tables of [templates, segments], so that one graph can fill a different template for each pair."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        width = max(map(len, preprocessor.templates.values()))
        rows = [[*row, *[Segment(ids=[])] * (width - len(row))] for row in preprocessor.templates.values()]

        def table(value: Callable[[Segment], object], dtype: type = np.int32) -> np.ndarray:
            return np.array([[value(segment) for segment in row] for row in rows], dtype)

        self.kinds = table(lambda each: PREMISE + each["sentence"] if "sentence" in each else TEXT * ("text" in each))
        self.texts = table(lambda each: each.get("text", "").encode(), object)
        # Each segment's own ids are `ids[start : start + length]`.
        self.ids = np.array([token for row in rows for each in row for token in each.get("ids", ())], np.int32)
        self.lengths = table(lambda each: len(each.get("ids", ())))
        self.starts = (np.cumsum(self.lengths, dtype=np.int32).reshape(-1, width) - self.lengths) * (self.lengths > 0)
        # The first segment of the stretch of text that each segment belongs to.
        after_fixed = np.maximum.accumulate(np.where(self.kinds == FIXED, np.arange(width) + 1, 0), 1)
        self.runs = np.where(self.kinds == FIXED, np.arange(width), after_fixed).astype(np.int32)


class QuestionBuilder(tf.Module):
    """Strings in, token ids out. The pair's text is only ever data, so `<mask>` in it stays ordinary pieces."""

    def __init__(self, preprocessor: Preprocessor, encoder: tf.Module) -> None:
        """`encoder` turns a vector of strings into ragged int32 ids."""
        super().__init__()
        self.preprocessor, self.encoder = preprocessor, encoder
        self.languages, self.max_length = tuple(preprocessor.templates), preprocessor.max_length
        self._tables = _Tables(preprocessor)
        strings, numbers = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)
        self._traced = tf.function(self.build, input_signature=[strings, strings, numbers], autograph=False)

    def build(self, premise: tf.Tensor, hypothesis: tf.Tensor, template: tf.Tensor) -> dict[str, tf.Tensor]:
        """Texts and template numbers, each [pairs] -> flat `ids`, `lengths`, `mask_positions`, `was_cut`."""
        if self.preprocessor.symmetric:
            premise, hypothesis = _shorter_first(premise, hypothesis)
        if self.preprocessor.strip_final_punctuation:
            premise, hypothesis = (tf.strings.regex_replace(s, r"[\p{P}\p{Z}\s]+$", "") for s in (premise, hypothesis))
        tables = self._tables
        # Each of these is [questions, segments].
        kinds, texts, runs, fixed_starts, fixed_lengths = (
            tf.gather(table, template)
            for table in (tables.kinds, tables.texts, tables.runs, tables.starts, tables.lengths)
        )
        count, segments = tf.shape(kinds)[0], tables.kinds.shape[1]
        is_premise, is_hypothesis = kinds == PREMISE, kinds == HYPOTHESIS

        # Whole: adjacent segments of text are joined and tokenized together. Their ids go under the first of them.
        texts = tf.where(is_premise, premise[:, None], tf.where(is_hypothesis, hypothesis[:, None], texts))
        run_of_segment = tf.reshape(runs + segments * tf.range(count)[:, None], [-1])
        joined = tf.strings.unsorted_segment_join(tf.reshape(texts, [-1]), run_of_segment, count * segments)
        whole_ids, whole_starts, whole_lengths = self._tokenize(joined, [count, segments])
        whole_starts = tf.where(kinds == FIXED, fixed_starts, whole_starts + len(tables.ids))
        whole_lengths = tf.where(kinds == FIXED, fixed_lengths, whole_lengths)
        too_long = tf.reduce_sum(whole_lengths, 1, keepdims=True) > self.max_length

        # Cut: only the questions that need it have their sentences tokenized again.
        sentences = tf.where(too_long, tf.stack([premise, hypothesis], 1), "")
        cut_ids, starts, lengths = self._tokenize(tf.reshape(sentences, [-1]), [count, 2])
        starts += len(tables.ids) + tf.size(whole_ids)
        room = self.max_length - tf.reduce_sum(fixed_lengths, 1, keepdims=True)
        premise_length = tf.minimum(lengths[:, :1], tf.maximum(room - lengths[:, 1:], room // 2))
        hypothesis_length = tf.minimum(lengths[:, 1:], room - premise_length)
        is_template = (kinds == FIXED) | (kinds == TEXT)
        cut_starts = tf.where(is_template, fixed_starts, tf.where(is_premise, starts[:, :1], starts[:, 1:]))
        cut_lengths = tf.where(is_template, fixed_lengths, tf.where(is_premise, premise_length, hypothesis_length))

        starts, lengths = tf.where(too_long, cut_starts, whole_starts), tf.where(too_long, cut_lengths, whole_lengths)
        places = tf.raw_ops.RaggedRange(
            starts=tf.reshape(starts, [-1]), limits=tf.reshape(starts + lengths, [-1]), deltas=1
        ).rt_dense_values
        first_ids = tf.gather(tables.ids, fixed_starts)
        at_mask = (kinds == FIXED) & (fixed_lengths > 0) & (first_ids == self.preprocessor.tokens["mask"])
        return {
            "ids": tf.gather(tf.concat([tables.ids, whole_ids, cut_ids], 0), places),
            "lengths": tf.reduce_sum(lengths, 1),
            "mask_positions": tf.reduce_sum(tf.where(at_mask, tf.cumsum(lengths, 1, exclusive=True), 0), 1),
            "was_cut": too_long[:, 0],
        }

    def build_all(self, premises: np.ndarray, hypotheses: np.ndarray, templates: np.ndarray) -> Questions:
        """Build on the host, a chunk at a time. The texts may be NumPy or pandas arrays."""
        chunks = []
        for start in range(0, max(len(templates), 1), _CHUNK):
            rows = slice(start, start + _CHUNK)
            with tf.device("CPU:0"):
                texts = (tf.constant(np.asarray(text[rows], object), tf.string) for text in (premises, hypotheses))
                built = self._traced(*texts, tf.constant(templates[rows], tf.int32))
            chunks.append({name: values.numpy() for name, values in built.items()})
        whole = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        starts = np.cumsum(whole["lengths"], dtype=np.int64) - whole["lengths"]
        return Questions(starts=starts, templates=templates, pad=self.preprocessor.tokens["pad"], **whole)

    def _tokenize(self, texts: tf.Tensor, shape: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Flat ids, and in `shape` each text's start among them and its length."""
        ids = self.encoder(texts)
        splits = tf.cast(ids.row_splits, tf.int32)
        return ids.flat_values, tf.reshape(splits[:-1], shape), tf.reshape(splits[1:] - splits[:-1], shape)


def _shorter_first(first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Of two texts with as many bytes, the one with the lower byte where they first differ comes first."""
    excess = tf.strings.length(first) - tf.strings.length(second)
    tied = tf.where(excess == 0, tf.stack([first, second]), "")
    width = tf.reduce_max(tf.concat([tf.strings.length(tied[0]), [1]], 0))
    codes = tf.cast(tf.io.decode_raw(tied, tf.uint8, fixed_length=width), tf.int32)
    gaps = codes[0] - codes[1]
    is_first_gap = tf.cumsum(tf.abs(gaps), 1, exclusive=True) == 0
    swap = excess + tf.reduce_sum(tf.where(is_first_gap, gaps, 0), 1) > 0
    return tf.where(swap, second, first), tf.where(swap, first, second)
