"""A SentencePiece tokenizer from the files that transformers writes. No TensorFlow."""

import base64
import json
from pathlib import Path
from typing import Any

from pct_tf.backbone.hub import TOKENIZER_JSON, find_file, reading_tokenizer
from pct_tf.backbone.sentence_piece.tokenizer import (
    ADDED_FILE,
    CONTROL,
    NORMAL,
    SPECIAL_FILE,
    UNKNOWN,
    SentencePieceTokenizer,
    Vocabulary,
    piece_field,
)
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.protobuf import field

# The steps of a tokenizer.json that SentencePiece takes too.
_NORMALIZERS = ("Precompiled", "Strip", "Replace")


def read_sentence_piece(vocabulary: Vocabulary, name: str, embeddings: int) -> SentencePieceTokenizer:
    """`embeddings` is the model's number of them."""
    files = (TOKENIZER_JSON, vocabulary.file) if vocabulary.prefers_json else (vocabulary.file, TOKENIZER_JSON)
    if not (path := find_file(name, files[0]) or find_file(name, files[1])):
        raise InputError(f"the model {name} has no {' or '.join(files)}. Save its tokenizer beside it.")
    with reading_tokenizer(path):
        content = json.loads(path.read_bytes()) if path.name == TOKENIZER_JSON else None
        model = _sentencepiece_model(content, vocabulary, path) if content else path.read_bytes()
        tokenizer = SentencePieceTokenizer(model, vocabulary)
        added, raw = _added(content) if content else ({}, [])
    # A hub model with no embedding to spare is not asked for more files, so it still loads from the cache alone.
    may_have_added = not content and (Path(name).is_dir() or embeddings > tokenizer.size)
    if may_have_added and (path := find_file(name, TOKENIZER_JSON) or find_file(name, ADDED_FILE)):
        with reading_tokenizer(path):
            content = json.loads(path.read_bytes())
            added, raw = (
                _added(content) if path.name == TOKENIZER_JSON else _added_apart(content, find_file(name, SPECIAL_FILE))
            )
    if unknown := [text for text, token in added.items() if token >= embeddings]:
        notice(f"{name} has no embedding for {len(unknown):,} added tokens, such as {unknown[0]!r}. They stay text.")
    added = {text: token for text, token in added.items() if token < embeddings and not tokenizer.is_special(token)}
    return SentencePieceTokenizer(model, vocabulary, added, raw) if added else tokenizer


def _added(content: dict[str, Any]) -> tuple[dict[str, int], list[str]]:
    """The added tokens' ids, and those of them that are found in the raw text."""
    tokens = content["added_tokens"]
    return {each["content"]: each["id"] for each in tokens}, [
        each["content"] for each in tokens if not each["normalized"]
    ]


def _added_apart(ids: dict[str, int], special_file: Path | None) -> tuple[dict[str, int], list[str]]:
    special = json.loads(special_file.read_bytes()).get("additional_special_tokens", []) if special_file else []
    raw = [each if isinstance(each, str) else each["content"] for each in special]
    return {text: int(token) for text, token in ids.items()}, raw


def _sentencepiece_model(content: dict[str, Any], vocabulary: Vocabulary, path: Path) -> bytes:
    """Undo transformers' conversion of a SentencePiece model. The numbers are those of sentencepiece_model.proto."""
    model, normalizer = content["model"], content["normalizer"] or {}
    steps = {step["type"]: step for step in normalizer.get("normalizers", [normalizer] if normalizer else [])}
    count = len(vocabulary.spellings)
    if model.get("type", "Unigram") != "Unigram" or tuple(p for p, _ in model["vocab"][:count]) != vocabulary.spellings:
        raise InputError(f"{path} is not a Unigram tokenizer that starts with {', '.join(vocabulary.spellings)}.")
    if others := [kind for kind in steps if kind not in _NORMALIZERS]:
        raise InputError(f"{path} has the normalizer {others[0]}, and only SentencePiece's own is supported.")
    pieces = model["vocab"][count:]
    if pieces[-1][0] == vocabulary.mask_spelling:
        pieces.pop()
    unknown = vocabulary.spellings[vocabulary.special.unknown]
    rules = base64.b64decode(steps.get("Precompiled", {}).get("precompiled_charsmap") or "")
    return b"".join(
        [
            *(piece_field(text, 0.0, UNKNOWN if text == unknown else CONTROL) for text in vocabulary.first_pieces),
            *(piece_field(text, float(score), NORMAL) for text, score in pieces),
            field(2, field(40, vocabulary.first_pieces.index(unknown))),  # trainer_spec.unk_id
            field(3, field(2, rules)),  # normalizer_spec.precompiled_charsmap
        ]
    )
