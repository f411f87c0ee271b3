"""The splits of XNLI, PAWS-X, SNLI and MultiNLI, from whichever layout a data folder has."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf.data import catalog, locations
from pct_tf.data.catalog import Remote
from pct_tf.data.fetching import benchmark_languages, from_hub_or_archive, obtain
from pct_tf.data.labels import label_index
from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import examine, placeholder_note, require_pairs
from pct_tf.data.samples import check_count, sample_shots
from pct_tf.data.table import stack, take
from pct_tf.data.text_files import Blob, file_blob
from pct_tf.errors import InputError, option, unknown
from pct_tf.progress import notice
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import load_task

_RUSSIAN_SWAP = [2805, 2806]


@dataclass(frozen=True)
class Split:
    """The pairs of a benchmark's train, dev or test set."""

    pairs: pd.DataFrame
    # By language, the rows that the files hold, before any is left out or sampled; and what the official files hold.
    rows: dict[str, int]
    official_rows: dict[str, int | None]


@dataclass(frozen=True)
class LanguageSplit:
    """One language of a split."""

    pairs: pd.DataFrame
    rows: int
    has_ids: bool
    placeholders: int


def load_split(
    task: Task,
    data_dir: str | Path,
    split: str,
    languages: Sequence[str] | None = None,
    *,
    shots: int | None = None,
    seed: int = 1,
    drop_placeholders: bool = False,
) -> Split:
    """A split of the task's benchmark. By default, train is in the source language and the others in all."""
    benchmark, folder = benchmark_of(task, split), Path(data_dir).expanduser()
    codes = chosen_languages(benchmark, languages or ([task.source_language] if split == "train" else None))
    if shots is not None:
        check_count(shots, option("shots"))
    if shots is None or split == "test":
        parts = load_languages(task, folder, split, codes, drop_placeholders)
        return assemble(f"{benchmark} {split}", parts, catalog.OFFICIAL_ROWS[benchmark][split])
    if benchmark == "xnli" and shots in catalog.SHOTS:
        parts = {}
        for code in codes:
            path = obtain(catalog.few_shot_file(split, code, shots), folder)
            parts |= read_languages([file_blob(path)], task, benchmark, [code], code)
        return assemble(f"the {shots}-shot xnli {split} split", parts, 3 * shots)
    if benchmark == "xnli":
        notice(f"no {shots}-shot split is published, so its {split} pairs are drawn from train with seed {seed}.")
    whole = load_split(task, folder, "train", codes, drop_placeholders=drop_placeholders)
    return replace(whole, pairs=sample_shots(whole.pairs, task, shots, seed, draw=int(split == "dev")))


def load_corpus(name: str, data_dir: str | Path, split: str) -> Split:
    """SNLI or MultiNLI, with XNLI's labels. MultiNLI's dev is its matched dev set, and its test the mismatched."""
    remotes = {"snli": catalog.SNLI, "multinli": catalog.MULTINLI}
    if name not in remotes:
        raise unknown("corpus", name, remotes)
    task = load_task("xnli")
    benchmark_of(task, split)
    blob = official_blob(Path(data_dir).expanduser(), locations.corpus_file(name, split), remotes[name])
    parts = read_languages([blob], task, "xnli", ["en"], "en")
    return assemble(f"{name} {split}", parts, catalog.OFFICIAL_ROWS[name][split])


def benchmark_of(task: Task, split: str) -> str:
    if split not in catalog.SPLITS:
        raise unknown("split", split, catalog.SPLITS)
    if task.benchmark is None:
        raise InputError(
            f"task {task.name} has no benchmark, so a data folder holds nothing for it. "
            f"Give your own file with {option('train')} or {option('test')}."
        )
    return task.benchmark


def chosen_languages(benchmark: str, languages: Sequence[str] | None) -> list[str]:
    known = benchmark_languages(benchmark)
    codes = list(dict.fromkeys(map(normalize_language, languages or known)))
    for code in codes:
        if code not in known:
            raise unknown(f"language of {benchmark}:", code, known)
    return codes


def official_blob(folder: Path, official: locations.Official, remote: Remote) -> Blob:
    """Find an official file in the data folder, after downloading its archive if need be."""
    if (blob := locations.find(folder, official)) is None:
        obtain(remote, folder)
        blob = locations.find(folder, official)
    assert blob is not None  # an archive without the file is refused
    return blob


def load_languages(
    task: Task, folder: Path, split: str, codes: list[str], drop_placeholders: bool
) -> dict[str, LanguageSplit]:
    """Read each language of a split from the hub's layout or an official archive, downloading what is missing."""
    benchmark = benchmark_of(task, split)
    shards = {code: locations.hub_shards(folder, benchmark, code, split) for code in codes}
    if benchmark == "xnli" and split != "train" and not all(shards.values()):
        # One file holds every language. Its ids are not the hub's row numbers, so the two layouts are never mixed.
        official = locations.benchmark_file(benchmark, "en", split)
        blob = official_blob(folder, official, catalog.XNLI)
        return read_languages([blob], task, benchmark, codes, None, drop_placeholders)
    parts: dict[str, LanguageSplit] = {}
    for code in codes:
        blobs = shards[code] or _language_files(folder, benchmark, code, split)
        parts |= read_languages(blobs, task, benchmark, [code], code, drop_placeholders)
    if (benchmark, split) == ("xnli", "test") and "ru" in parts:
        parts["ru"] = _mend_russian(parts["ru"], task)
    return parts


def _language_files(folder: Path, benchmark: str, code: str, split: str) -> list[Blob]:
    """For a language that the folder has no shards of: its official file, or else what a download brings."""
    official = locations.benchmark_file(benchmark, code, split)
    if (blob := locations.find(folder, official)) is None:
        path = from_hub_or_archive(benchmark, catalog.hub_file(benchmark, code, split), folder)
        blob = locations.find(folder, official) or file_blob(path)
    return [blob]


def read_languages(
    blobs: list[Blob], task: Task, benchmark: str, codes: list[str], language: str | None, drop: bool = False
) -> dict[str, LanguageSplit]:
    """Read the languages `codes` from one file's shards. With `language` None, the file has a language column."""
    own = load_task(benchmark)
    options = ReadOptions(label_order=own.labels, language=language, quoting="none", drop_placeholders=drop)
    tables, total, placeholders = [], 0, 0
    for blob in blobs:
        reading = examine(blob, own, options, labelled=True)
        replace(reading, placeholders=0, notes=[]).announce()
        require_pairs(reading)
        tables.append(reading.pairs.assign(position=reading.positions + total))
        total, placeholders = total + reading.total_rows, placeholders + reading.placeholders
    table, has_ids = stack(tables), "id" in reading.columns
    table["label"] = _task_indices(own, task)[table["label"].to_numpy()]
    parts = {}
    for code in codes:
        pairs = take(table, (table["language"] == code).to_numpy())
        if pairs.empty:
            raise InputError(f"{blobs[0].name} has no pair in {code}. Leave it out of {option('languages')}.")
        positions = pairs.pop("position").tolist()
        if not has_ids:
            pairs["pair_id"] = pd.Series([str(row) for row in (positions if language else pairs.index)], dtype=str)
        parts[code] = LanguageSplit(pairs, total if language else len(pairs), has_ids, placeholders if language else 0)
    return parts


def assemble(name: str, parts: dict[str, LanguageSplit], official: int) -> Split:
    """Stack the languages, with one notice for all whose row count is not the official one."""
    by_count = defaultdict(list)
    for code, part in parts.items():
        if part.rows != official:
            by_count[part.rows].append(code)
    if by_count:
        counts = "; ".join(f"{count:,} in {', '.join(codes)}" for count, codes in by_count.items())
        notice(f"{name} officially has {official:,} rows a language, but here {counts}. Scores may not be comparable.")
    if placeholders := sum(part.placeholders for part in parts.values()):
        notice(placeholder_note(name, placeholders))
    rows = {code: part.rows for code, part in parts.items()}
    return Split(stack([part.pairs for part in parts.values()]), rows, dict.fromkeys(parts, official))


def _task_indices(own: Task, task: Task) -> np.ndarray:
    indices = [label_index(label, task) for label in own.labels]
    if None in indices:
        raise InputError(
            f"task {task.name} has no label {own.labels[indices.index(None)]!r}, which {own.name} has. "
            "Add it to the task's labels or label_aliases."
        )
    return np.array(indices, np.int64)


def _mend_russian(part: LanguageSplit, task: Task) -> LanguageSplit:
    """Two Russian test rows are swapped against every other language, text and label together."""
    if part.has_ids or len(part.pairs) != catalog.OFFICIAL_ROWS["xnli"]["test"]:
        return part
    as_published = [label_index("contradiction", task), label_index("neutral", task)]
    if part.pairs["label"].iloc[_RUSSIAN_SWAP].tolist() != as_published:
        return part
    order = np.arange(len(part.pairs))
    order[_RUSSIAN_SWAP] = _RUSSIAN_SWAP[::-1]
    return replace(part, pairs=take(part.pairs, order).assign(pair_id=part.pairs["pair_id"]))
