"""How files of earlier format versions are read. A key that a later version only added needs nothing here.

Version 2 added digests of a run's task and weights, users' methods, tasks with no templates, thresholds, and LiteRT.
Version 3 added the method `cloze`, a result's prompt, offsets for the answers, and the search of long premises.
An export's version 4 moved LiteRT's word embeddings out of its model, and gave the SavedModel `cut` and `passages`.
Version 5 added `sentences`. An earlier export of a checker reads a pair that fits at once, as it always has.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pct_tf.data.table import table_hash
from pct_tf.errors import InputError
from pct_tf.tasks.languages import language_codes
from pct_tf.tasks.presets import with_true_name
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import BUILT_IN, load_task

_MOST_RESPELLINGS, _MOST_ROWS_REHASHED = 300, 1_000_000


def with_search_setting(values: Mapping[str, Any], preset: str | None, has_origin: bool) -> Mapping[str, Any]:
    """Complete stored settings. Imported and nli runs search long premises, and keep the order that they learned."""
    if "search" in values:
        return values
    search = preset == "nli" or (has_origin and not preset)
    return {**values, "search": search, "order": "matters" if values["method"] == "nli" else None}


def with_method_name(settings: Settings, version: int, task_file: Path) -> Settings:
    """Versions 1 and 2 also gave the name pct to a run with no KL term."""
    if version < 3:
        with suppress(InputError):
            return with_true_name(load_task(task_file), settings)
    return settings


def correct_method_name(run: Any, history: Sequence[dict[str, Any]] = ()) -> None:
    """Do the same for what a result or an export of those versions says of its run."""
    settings = run.get("settings") or {}
    asked_twice = any("consistency_loss" in row for row in history) if history else settings.get("prompt") != "wordless"
    if run.get("method") == "pct" and not (asked_twice and settings.get("consistency_weight") != 0):
        run.update(method="cloze", settings={**settings, "method": "cloze"})


def run_of_export(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 says only the run's task and method."""
    run = dict(manifest.get("run") or {key: manifest[key] for key in ("task", "method")})
    if manifest["format_version"] < 3:
        correct_method_name(run)
    return run


def task_of_export(manifest: Mapping[str, Any], task_file: Path) -> Task:
    """Version 1 has no task file."""
    if "kind" in manifest:
        return replace(load_task(task_file), columns=manifest.get("columns", {}))
    name, labels = manifest["task"], manifest["labels"]
    if name in BUILT_IN and list(load_task(name).labels) == labels:
        return load_task(name)
    return load_task({"name": name, "labels": labels, "source_language": manifest["source_language"]})


def earlier_hashes(table: pd.DataFrame) -> Iterator[str]:
    """Yield hashes that version 1 may have stored for these pairs: it took a language as spelled, such as `eng`."""
    columns = ["language", "premise_language"]
    codes = pd.unique(table[columns].to_numpy().ravel())
    spellings = [[code, "nan", *(text for text, own in language_codes().items() if own == code)] for code in codes]
    tries = min(_MOST_RESPELLINGS, _MOST_ROWS_REHASHED // len(table))
    for each in itertools.islice(itertools.product(*spellings), 1, 1 + tries):
        renaming = dict(zip(codes, each, strict=True))
        yield table_hash(table.assign(**{name: table[name].map(renaming) for name in columns}))
