"""From raw text to rows of the vector table, in TensorFlow ops. Training, prediction and the SavedModel share it."""

import unicodedata
from collections.abc import Mapping, Sequence

import tensorflow as tf

from pct_tf.lexical.table import FIRST_WORD_ROW, PADDING, UNKNOWN_ROWS
from pct_tf.lexical.word_ops import split_words
from pct_tf.models.dropout import Dropout
from pct_tf.models.pair_model import PairModel


class WordLookup(tf.Module):
    def __init__(self, words: Mapping[str, Sequence[str]]) -> None:
        super().__init__()
        keys = [f"{language} {word}" for language, own in words.items() for word in own]
        rows = {key: row for row, key in enumerate(keys, FIRST_WORD_ROW)}
        # Core TensorFlow cannot normalise Unicode, so each word is also listed with its accents as separate marks.
        rows = {unicodedata.normalize("NFD", key): row for key, row in rows.items()} | rows
        entries = tf.lookup.KeyValueTensorInitializer(list(rows), list(rows.values()), tf.string, tf.int64)
        self.rows = tf.lookup.StaticHashTable(entries, default_value=-1)

    def __call__(self, texts: tf.Tensor, languages: tf.Tensor) -> tf.RaggedTensor:
        """Two string vectors -> int32 [texts, (words)]"""
        words = split_words(texts)
        keys = tf.strings.join([tf.gather(languages, words.value_rowids()), words.values], " ")
        rows = self.rows.lookup(keys)
        unknown = 1 + tf.strings.to_hash_bucket_fast(words.values, UNKNOWN_ROWS)
        return words.with_values(tf.cast(tf.where(rows < 0, unknown, rows), tf.int32))


class LexicalTextModule(tf.Module):
    """Raw pairs to label logits. Both sentences are read in the one `language`."""

    def __init__(
        self, model: PairModel, lookup: WordLookup, languages: Sequence[str], source_language: str, max_length: int
    ) -> None:
        super().__init__()
        self.lookup = lookup
        # The variables are tracked, and the model is not: saving it would trace every Keras layer again.
        self.model_variables = [model.table, *model.trainable_variables]
        self._label_logits = model.label_logits
        self._languages, self._source_language, self._max_length = tuple(languages), source_language, max_length

    def __call__(self, premise: tf.Tensor, hypothesis: tf.Tensor, language: tf.Tensor) -> tf.Tensor:
        language = tf.where(language == "", self._source_language, language)
        known = tf.reduce_all(tf.reduce_any(language[:, None] == tf.constant(list(self._languages)), axis=1))
        check = tf.debugging.Assert(known, [f"this model has word vectors only for {', '.join(self._languages)}"])
        with tf.control_dependencies([check]):
            part = {"premise": self._ids(premise, language), "hypothesis": self._ids(hypothesis, language)}
        return self._label_logits(part, Dropout())[:-1]

    def _ids(self, texts: tf.Tensor, language: tf.Tensor) -> tf.Tensor:
        """With one more row and column of padding, since an LSTM refuses an empty batch or sentence."""
        ids = self.lookup(texts, language)[:, : self._max_length].to_tensor(PADDING)
        return tf.pad(ids, [[0, 1], [0, 1]], constant_values=PADDING)
