"""WordPiece and SentencePiece in TensorFlow ops.

tensorflow-text's own BertTokenizer is not used, since it gives other ids than transformers does.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text

_CHINESE = (
    r"[\x{4e00}-\x{9fff}\x{3400}-\x{4dbf}\x{20000}-\x{2a6df}\x{2a700}-\x{2b81f}\x{2b920}-\x{2ceaf}"
    r"\x{f900}-\x{faff}\x{2f800}-\x{2fa1f}]"
)
# A longer word is unknown.
_LONGEST_WORD = 100


class GraphWordPiece(tf.Module):
    def __init__(self, splitter: Any) -> None:
        """`splitter` is the tokenizer of the library `tokenizers` to follow."""
        super().__init__()
        normalizer = splitter.normalizer
        self._lowers, self._splits_chinese = normalizer.lowercase, normalizer.handle_chinese_chars
        self._strips_accents = normalizer.lowercase if normalizer.strip_accents is None else normalizer.strip_accents
        self._dropped, self._spaces, self._punctuation = _character_classes(splitter)
        by_id = {token: piece for piece, token in splitter.get_vocab().items() if piece}
        pieces = [by_id.get(token, f"[missing{token}]") for token in range(max(by_id) + 1)]
        self.word_piece = tensorflow_text.FastWordpieceTokenizer(
            pieces, max_bytes_per_word=4 * _LONGEST_WORD, token_out_type=tf.int32, no_pretokenization=True
        )

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        replace = tf.strings.regex_replace
        if self._splits_chinese:
            texts = replace(texts, _CHINESE, r" \0 ")
        if self._strips_accents:
            texts = tensorflow_text.normalize_utf8(texts, "NFD")
        texts = replace(texts, rf"[\p{{Co}}{self._dropped}]", "")
        if self._lowers:
            # TensorFlow would give a final sigma its own form.
            texts = tf.strings.lower(replace(texts, "Σ", "σ"), "utf-8")
        texts = replace(replace(texts, f"[{self._spaces}]", " "), f"[{self._punctuation}]", r" \0 ")
        words = tf.strings.split(texts)
        too_long = tf.strings.length(words.values, unit="UTF8_CHAR") > _LONGEST_WORD
        pieces = self.word_piece.tokenize(tf.where(too_long, "\U0010fffd", words.values))
        return tf.RaggedTensor.from_row_splits(
            pieces.values, tf.gather(pieces.row_splits, words.row_splits), validate=False
        )


def _character_classes(splitter: Any) -> tuple[str, str, str]:
    """Find the characters that the library drops, takes for spaces, and splits off. Its Unicode is not TensorFlow's."""
    by_effect: dict[int, str] = defaultdict(str)
    for code in (*range(0x20000), *range(0xE0000, 0xE01F0)):
        if unicodedata.category(chr(code)) not in ("Lo", "Cn", "Co", "Cs"):
            text = splitter.normalizer.normalize_str(f"a{chr(code)}a")
            by_effect[0 if text == "aa" else len(splitter.pre_tokenizer.pre_tokenize_str(text))] += rf"\x{{{code:x}}}"
    return by_effect[0], by_effect[2], by_effect[3]


class GraphSentencePiece(tf.Module):
    def __init__(self, model: bytes, tokens: Mapping[str, Any], piece_count: int) -> None:
        """`piece_count` leaves out the pieces of added tokens, which come last."""
        super().__init__()
        self.sentencepiece = tensorflow_text.SentencepieceTokenizer(model)
        other_ids, self._rewrites = tokens["other_ids"], tuple(tokens["rewrites"])
        self._ids = np.arange(piece_count + len(other_ids), dtype=np.int32) + tokens["offset"]
        self._ids[list(other_ids)] = list(other_ids.values())

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        for pattern, replacement in self._rewrites:
            texts = tf.strings.regex_replace(texts, pattern, replacement)
        pieces = self.sentencepiece.tokenize(texts)
        return pieces.with_flat_values(tf.gather(self._ids, pieces.flat_values))
