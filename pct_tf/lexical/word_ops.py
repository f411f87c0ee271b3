"""The word splitter of `words`, in core TensorFlow ops, so that an exported model takes raw text."""

import tensorflow as tf

from pct_tf.vectors.words import SPACE, SPELLING_RULES, WORD_PATTERN


def split_words(texts: tf.Tensor) -> tf.RaggedTensor:
    """Strings [batch] to their words [batch, (words)]."""
    # First, since `lower` would end the text at a NUL.
    texts = tf.strings.regex_replace(texts, f"[{SPACE}]+", " ")
    texts = tf.strings.lower(texts, encoding="utf-8")
    for pattern, replacement in SPELLING_RULES:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    # RE2 offers no "find all" here: put a space after each word, and split at the spaces.
    return tf.strings.split(tf.strings.regex_replace(texts, WORD_PATTERN, r"\0 "))
