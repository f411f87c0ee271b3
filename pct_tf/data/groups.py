"""Which pairs are too alike to stand on different sides of a split. A grouping is a number for each row."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

# Two pairs are near-copies if this share of their three-letter runs is common to both, in either order of the texts.
_NEAR = 0.65
# MinHash finds them in linear time. Pairs are compared only if all the hashes of some band agree.
_BANDS, _BAND_SIZE, _CHUNK = 24, 3, 2048


def groupings(table: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield groupings, the strictest first. Each keeps together the rows of one premise, and translations.

    The first also joins near-copies and pairs that share any text. Where that chains a third of the table together,
    as a few fixed hypotheses do, only near-copies are joined, or nothing more.
    """
    by_premise, rows = premise_groups(table), np.arange(len(table))
    texts = [re.sub(r"[\W_]+", " ", text.casefold()).strip() for text in [*table["premise"], *table["hypothesis"]]]
    links = [_same(by_premise, rows), *_near_copies(texts[: len(table)], texts[len(table) :])]
    for own in ([*links, _same(pd.factorize(np.array(texts, object))[0], np.tile(rows, 2))], links):
        first, second = np.concatenate(own, axis=1)
        groups = _connected(first, second, len(table))
        if np.bincount(groups).max() <= max(len(table) / 3, np.bincount(by_premise).max()):
            yield groups
    yield by_premise


def _same(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Link each row to the next one with the same key. -> [2, links]"""
    order = np.argsort(keys, kind="stable")
    return np.stack([rows[order[:-1]], rows[order[1:]]])[:, keys[order[:-1]] == keys[order[1:]]]


def _near_copies(premises: list[str], hypotheses: list[str]) -> Iterator[np.ndarray]:
    starts = range(0, len(premises), _CHUNK)
    hashes = np.concatenate([_min_hashes(premises[at : at + _CHUNK], hypotheses[at : at + _CHUNK]) for at in starts])
    for band in np.split(hashes, _BANDS, axis=1):
        links = _same(band.sum(1), np.arange(len(band)))
        yield links[:, (hashes[links[0]] == hashes[links[1]]).mean(1) >= _NEAR]


def _min_hashes(premises: list[str], hypotheses: list[str]) -> np.ndarray:
    """For each of several hash functions, the least hash of a pair's three-letter runs. -> [pairs, functions]"""
    texts = [f"  {first}  {second}  " for first, second in zip(premises, hypotheses, strict=True)]
    letters = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32).astype(np.uint64)
    runs = pd.util.hash_array(letters[:-2] << np.uint64(42) | letters[1:-1] << np.uint64(21) | letters[2:])
    starts = np.cumsum([0, *map(len, texts[:-1])])
    factors = pd.util.hash_array(np.arange(1, 1 + _BANDS * _BAND_SIZE, dtype=np.uint64)) | np.uint64(1)
    return np.stack([np.minimum.reduceat(runs * factor, starts) for factor in factors], axis=1)


def _connected(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph  # slow to import

    links = coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    return csgraph.connected_components(links, directed=False)[1]


def premise_groups(table: pd.DataFrame) -> np.ndarray:
    """Group the rows that share a premise or are translations of one pair."""
    premises, distinct = pd.factorize(np.array([text.strip().casefold() for text in table["premise"].tolist()], object))
    if table["language"].nunique() < 2 or table.duplicated(["pair_id", "language", "premise_language"]).any():
        return premises
    # A row links its premise to its id. Ids that only number each language's rows link unrelated pairs, harmlessly
    # unless they chain most of the table together.
    rows = np.flatnonzero(table["pair_id"] != "")
    ids = pd.factorize(table["pair_id"].iloc[rows])[0] + len(distinct)
    linked = pd.factorize(_connected(premises[rows], ids, len(distinct) + len(rows))[premises])[0]
    return linked if np.bincount(linked).max() <= len(table) / 2 else premises
