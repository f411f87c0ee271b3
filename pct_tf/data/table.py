"""The pair table, and hashes of it that are the same on any machine and library version.

A pair table has a RangeIndex and these columns:

    premise, hypothesis  text, exactly as the source has it
    label                int64, an index into the task's labels, or -1 for none
    language             the hypothesis's language code
    premise_language     the premise's language code
    pair_id              text that translations of a pair share, or ""

It may also have these:

    no_language          True where the row named none, and was given the task's source language
    contexts             for a hypothesis that is an answer, the premise with CONTEXT_SEPARATOR after each context
    question             what the hypothesis answers, or ""
    whole                True for a benchmark's pairs, which are not judged sentence by sentence
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.tasks.processing import plain_premise

NO_LABEL = -1
COLUMNS = ("premise", "hypothesis", "label", "language", "premise_language", "pair_id")


def make_table(**columns: Sequence[object] | np.ndarray) -> pd.DataFrame:
    """A pair table from one sequence for each of COLUMNS. With no argument, an empty one."""
    return pd.DataFrame(
        {name: pd.Series(columns.get(name, []), dtype="int64" if name == "label" else str) for name in COLUMNS}
    )


def answer_columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Give the premise, hypothesis, language, question and `whole`, with the premise's contexts told apart."""
    premises = table["premise"].tolist()
    if "contexts" in table:
        # A premise that was replaced since it was read no longer has those contexts.
        premises = [
            marked if plain_premise(marked) == text else text
            for text, marked in zip(premises, table["contexts"].fillna(""), strict=True)
        ]
    columns = {"premise": premises, **{name: table[name].tolist() for name in ("hypothesis", "language")}}
    for name, usual in (("question", ""), ("whole", False)):
        columns[name] = (
            [usual if each != each else each for each in table[name].tolist()]
            if name in table
            else [usual] * len(table)
        )
    return columns


def given_languages(table: pd.DataFrame) -> pd.Series:
    """Give each pair's language, or "" where its row named none."""
    return table["language"].mask(table["no_language"].eq(True), "") if "no_language" in table else table["language"]


def take(table: pd.DataFrame, rows: np.ndarray | slice) -> pd.DataFrame:
    """The rows that a mask or a list of positions names, numbered from 0 again."""
    return table.iloc[rows].reset_index(drop=True)


def stack(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True) if tables else make_table()


def _framed(*texts: str) -> bytes:
    # Each text follows its length, so ("ab", "c") and ("a", "bc") differ.
    return "".join(f"{len(text)}:{text}" for text in texts).encode()


def text_key(*texts: str) -> int:
    return int.from_bytes(hashlib.blake2b(_framed(*texts), digest_size=8).digest(), "big")


def pair_keys(table: pd.DataFrame) -> np.ndarray:
    """A uint64 for each pair's two texts, less the spaces around them. Runs store these, so they must not change."""
    pairs = zip(table["premise"].tolist(), table["hypothesis"].tolist(), strict=True)
    return np.fromiter((text_key(first.strip(), second.strip()) for first, second in pairs), np.uint64, len(table))


def table_hash(table: pd.DataFrame) -> str:
    """SHA-256 of what a model sees: texts, labels and languages, in order. Pair ids don't count."""
    digest = hashlib.sha256()
    for row in zip(*(table[name].tolist() for name in COLUMNS if name != "pair_id"), strict=True):
        digest.update(_framed(*map(str, row)))
    return digest.hexdigest()


def swapped(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns={"premise": "hypothesis", "hypothesis": "premise"})


def among(table: pd.DataFrame, keys: np.ndarray) -> np.ndarray:
    """Whether each pair is one of `pair_keys`, with its texts in either order."""
    return np.isin(pair_keys(table), keys) | np.isin(pair_keys(swapped(table)), keys)
