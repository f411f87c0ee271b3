"""The one question builder, in TensorFlow ops: training, evaluation and the SavedModel all use it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
import tensorflow_text

from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.cloze.segments import FIXED, HYPOTHESIS, PREMISE, TEXT, segment_tables
from pct_tf.tasks import Template

_CHUNK = 4096


@dataclass(frozen=True)
class Questions:
    """Many questions end to end: question i is `ids[starts[i] : starts[i] + lengths[i]]`."""

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    # Where in each question the answer is read: at the mask, or at `<s>` if it has none.
    slots: np.ndarray
    was_cut: np.ndarray
    # The number of each question's template.
    templates: np.ndarray
    # The id that fills the rest of a row.
    pad: int

    def __getitem__(self, index: int) -> np.ndarray:
        return self.ids[self.starts[index] : self.starts[index] + self.lengths[index]]


class QuestionBuilder(tf.Module):
    """Strings in, token ids out. The pair's text is only ever data, so `<mask>` in it stays ordinary pieces.

    A question that fits is tokenized as the filled text, as XLMRobertaTokenizer would do it. One that does not is
    put together from the template's own ids and the two sentences, the longer cut first, so the prompt is whole.
    """

    def __init__(
        self, tokenizer: Tokenizer, templates: Mapping[str, Template], max_length: int, strip_punctuation: bool = False
    ) -> None:
        super().__init__()
        self.languages = tuple(templates)
        self.max_length = max_length
        self.tokenizer = tokenizer
        self._strip_punctuation = strip_punctuation
        self._tables = segment_tables(tokenizer, templates, max_length)
        self.sentencepiece = tensorflow_text.SentencepieceTokenizer(tokenizer.model)
        strings, numbers = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)
        self._traced = tf.function(self.build, input_signature=[strings, strings, numbers], autograph=False)

    def build(self, premise: tf.Tensor, hypothesis: tf.Tensor, template: tf.Tensor) -> dict[str, tf.Tensor]:
        """Three vectors of one length, the last of template numbers -> flat `ids`, `lengths`, `slots`, `was_cut`."""
        if self._strip_punctuation:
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
        at_mask = (kinds == FIXED) & (fixed_lengths > 0) & (tf.gather(tables.ids, fixed_starts) == self.tokenizer.mask)
        return {
            "ids": tf.gather(tf.concat([tables.ids, whole_ids, cut_ids], 0), places),
            "lengths": tf.reduce_sum(lengths, 1),
            "slots": tf.reduce_sum(tf.where(at_mask, tf.cumsum(lengths, 1, exclusive=True), 0), 1),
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
        return Questions(starts=starts, templates=templates, pad=self.tokenizer.special.pad, **whole)

    def _tokenize(self, texts: tf.Tensor, shape: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Flat ids, and in `shape` each text's start among them and its length."""
        for pattern, replacement in self.tokenizer.rewrites:
            texts = tf.strings.regex_replace(texts, pattern, replacement)
        pieces = self.sentencepiece.tokenize(texts)
        splits = tf.cast(pieces.row_splits, tf.int32)
        tokenizer, flat = self.tokenizer, pieces.flat_values
        ids = tf.where(flat == tokenizer.unknown_piece, tokenizer.special.unknown, flat + tokenizer.piece_offset)
        if tokenizer.added_ids:
            added = flat - tokenizer.piece_count
            ids = tf.where(added < 0, ids, tf.gather(tokenizer.added_ids, tf.maximum(added, 0)))
        return ids, tf.reshape(splits[:-1], shape), tf.reshape(splits[1:] - splits[:-1], shape)
