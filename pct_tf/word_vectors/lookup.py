"""From raw text to rows of the vector table, in TensorFlow ops. Training, prediction and the SavedModel share it."""

import unicodedata
from collections.abc import Mapping, Sequence

import tensorflow as tf

from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import PairModel
from pct_tf.word_vectors.vector_table import ANY_LANGUAGE, FIRST_WORD_ROW, PADDING, UNKNOWN_ROWS
from pct_tf.word_vectors.words import SPACE, SPELLING_RULES, WORD_PATTERN


class WordLookup(tf.Module):
    def __init__(self, words: Mapping[str, Sequence[str]]) -> None:
        super().__init__()
        # The only languages that it can read, or None for any.
        self.languages = None if ANY_LANGUAGE in words else tuple(words)
        keys = [f"{language} {word}" for language, own in words.items() for word in own]
        rows = {key: row for row, key in enumerate(keys, FIRST_WORD_ROW)}
        # Core TensorFlow cannot normalise Unicode, so each word is also listed with its accents as separate marks.
        rows = {unicodedata.normalize("NFD", key): row for key, row in rows.items()} | rows
        entries = tf.lookup.KeyValueTensorInitializer(list(rows), list(rows.values()), tf.string, tf.int64)
        self.rows = tf.lookup.StaticHashTable(entries, default_value=-1)

    def __call__(self, texts: tf.Tensor, languages: tf.Tensor) -> tf.RaggedTensor:
        """Two string vectors -> int32 [texts, (words)]"""
        words = split_words(texts)
        keys = tf.strings.join(
            [tf.gather(languages, words.value_rowids()) if self.languages else ANY_LANGUAGE, words.values], " "
        )
        rows = self.rows.lookup(keys)
        unknown = 1 + tf.strings.to_hash_bucket_fast(words.values, UNKNOWN_ROWS)
        return words.with_values(tf.cast(tf.where(rows < 0, unknown, rows), tf.int32))


class PieceLookup(tf.Module):
    """As `WordLookup`, for a table of pieces. It needs no language."""

    languages = None

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.encoder = tokenizer.graph_encoder()

    def __call__(self, texts: tf.Tensor, languages: tf.Tensor) -> tf.RaggedTensor:
        return self.encoder(texts)


class LexicalTextModule(tf.Module):
    """Raw pairs to label logits. Each sentence is read in its own language."""

    def __init__(self, model: PairModel, lookup: WordLookup | PieceLookup, max_length: int) -> None:
        super().__init__()
        self.lookup = lookup
        # The variables are tracked, and the model is not: saving it would trace every Keras layer again.
        self.model_variables = [model.table, *model.trainable_variables]
        self._label_logits = model.label_logits
        self._max_length = max_length

    def __call__(self, columns: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        premise, hypothesis = columns["premise"], columns["hypothesis"]
        language, premise_language = columns["language"], columns["premise_language"]
        checks = []
        if known := self.lookup.languages:
            codes = tf.concat([language, premise_language], 0)
            are_known = tf.reduce_all(tf.reduce_any(codes[:, None] == tf.constant(list(known)), axis=1))
            checks = [tf.debugging.Assert(are_known, [f"this model has word vectors only for {', '.join(known)}"])]
        with tf.control_dependencies(checks):
            words = {"premise": self.lookup(premise, premise_language), "hypothesis": self.lookup(hypothesis, language)}
        was_cut = tf.maximum(*(each.row_lengths() for each in words.values())) > self._max_length
        logits = self._label_logits({name: self._padded(each) for name, each in words.items()}, Dropout())[:-1]
        return {"logits": logits, "cut": was_cut}

    def _padded(self, words: tf.RaggedTensor) -> tf.Tensor:
        """With one more row and column of padding, since an LSTM refuses an empty batch or sentence."""
        return tf.pad(words[:, : self._max_length].to_tensor(PADDING), [[0, 1], [0, 1]], constant_values=PADDING)


def split_words(texts: tf.Tensor) -> tf.RaggedTensor:
    """Strings [batch] to their words [batch, (words)]."""
    # First, since `lower` would end the text at a NUL.
    texts = tf.strings.regex_replace(texts, f"[{SPACE}]+", " ")
    texts = tf.strings.lower(texts, encoding="utf-8")
    for pattern, replacement in SPELLING_RULES:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    # RE2 offers no "find all" here: put a space after each word, and split at the spaces.
    return tf.strings.split(tf.strings.regex_replace(texts, WORD_PATTERN, r"\0 "))
