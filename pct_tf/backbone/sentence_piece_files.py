"""A SentencePiece tokenizer from the files that transformers writes. No TensorFlow."""

import base64
import json
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers

from pct_tf.backbone.hub import TOKENIZER_JSON, find_file, reading_tokenizer
from pct_tf.backbone.sentence_piece import (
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

# Texts on which a step of tokenizer.json that SentencePiece lacks would show.
_PROBES = (
    "The man,waits. It's (not) 12345!",
    "THE  dog\truns\nat 3.50",
    "Cafe\u0301 déjà vu",
    "Ｔhe ﬁsh ``said'' 火车八点开。",
)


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
    tokenizer = SentencePieceTokenizer(model, vocabulary, added, raw) if added else tokenizer
    if path and path.name == TOKENIZER_JSON:
        _check_ids(tokenizer, path)
    return tokenizer


def _check_ids(ours: SentencePieceTokenizer, path: Path) -> None:
    try:
        theirs = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # the library has no kind of error of its own
        raise InputError(f"{path} cannot be read ({error}). Get it again.") from error
    theirs.no_padding()
    theirs.no_truncation()
    for text in _PROBES:
        if ours.encode(text) != (expected := theirs.encode(text, add_special_tokens=False)).ids:
            raise InputError(
                f"{path} has a step that SentencePiece lacks, so this model is not supported: it splits {text!r} into "
                f"{expected.tokens}, and SentencePiece into {list(map(ours.piece, ours.encode(text)))}."
            )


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
            _nfc_normalizer() if "NFC" in steps and not rules else field(3, field(2, rules)),  # normalizer_spec
        ]
    )


def _nfc_normalizer() -> bytes:
    """Compile the normalizer with which transformers 5.7 to 5.15 save DeBERTa. SentencePiece has none like it."""
    rules = dict.fromkeys("\t\n\r", " ")
    for character in map(chr, range(0x30000)):
        if (apart := unicodedata.normalize("NFD", character)) != character:
            for form in (character, apart, unicodedata.normalize("NFC", apart[:-1]) + apart[-1]):
                rules[form] = unicodedata.normalize("NFC", form)
    lines = (
        "\t".join(" ".join(f"{ord(each):X}" for each in text) for text in rule)
        for rule in rules.items()
        if rule[0] != rule[1]
    )
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as file:
        print(*lines, sep="\n", file=file, flush=True)
        sentencepiece.set_min_log_level(2)
        spacing: dict[str, Any] = dict.fromkeys(
            ("add_dummy_prefix", "escape_whitespaces", "remove_extra_whitespaces"), True
        )
        return sentencepiece.SentencePieceNormalizer(rule_tsv=file.name, **spacing).serialized_model_proto()
