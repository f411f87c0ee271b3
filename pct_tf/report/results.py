"""The result file: one evaluation's scores, with enough of its run and its pairs to compare it with another."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from pct_tf.errors import DamagedFile, InputError
from pct_tf.migrations import correct_method_name
from pct_tf.progress import notice
from pct_tf.report.result_types import Result, RunSummary, Testing
from pct_tf.report.scoring import group_rows, mean_of_known, pooled_scores, score
from pct_tf.report.statistics import premise_clusters
from pct_tf.storage import read_versioned_json, write_text

FORMAT_VERSION = 3
HISTORY_ROWS = 60
_IF_DAMAGED = "Delete it, and score the run again with `pct evaluate`."
_REQUIRED: dict[str, Any] = {
    "languages": dict,
    "average": float | int,
    "labels": list,
    "run": dict,
    "test": dict,
    "pairs": dict,
}


def make_result(
    table: pd.DataFrame,
    labels: Sequence[str],
    *,
    run: RunSummary,
    test: Testing,
    history: list[dict[str, Any]],
    probabilities: np.ndarray | None = None,
) -> Result:
    """Score `table`, and add what `pct report` needs. The result holds none of the pairs' text."""
    scores = score(table, labels, probabilities)
    # In a fixed order, the records of two evaluations line up however their files were sorted.
    ordered = table.sort_values(["pair_id", "premise", "hypothesis", "label"], kind="stable")
    members, clusters = group_rows(ordered), premise_clusters(ordered)
    hashes, right, numbering = {}, {}, {}
    numberings: dict[str, int] = {}  # translations share one, which is stored once
    for group in scores["languages"]:
        rows = ordered.iloc[members[group]]
        content = [rows["premise"].tolist(), rows["hypothesis"].tolist(), [labels[int(i)] for i in rows["label"]]]
        hashes[group] = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
        right[group] = "".join(np.where(rows["label"] == rows["prediction"], "1", "0"))
        numbering[group] = numberings.setdefault(" ".join(map(str, clusters[members[group]])), len(numberings))
    return {
        "format_version": FORMAT_VERSION,
        **scores,
        "run": run,
        "test": {**test, "pair_hashes": hashes},
        "history": _thinned(history),
        "pairs": {"right": right, "clusters": list(numberings), "clusters_of": numbering},
    }


def pair_record(result: Result, group: str) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of a group: 1 if it was answered rightly, else 0; and the number of its premise's cluster."""
    pairs = result["pairs"]
    clusters = pairs["clusters"][pairs["clusters_of"][group]]
    return np.array(list(pairs["right"][group]), float), np.array(clusters.split(), int)


def is_loss(column: str) -> bool:
    """Whether a column of the history holds the loss or one of its terms. A user's method names its own terms."""
    return column not in ("step", "epoch", "learning_rate", "accuracy") and not column.startswith("dev_")


def write_result(path: str | Path, result: Result) -> None:
    """Write JSON with a line for each language and each row of the history."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_text(Path(path), _lines(result, depth=0) + "\n")


def read_results(
    paths: Iterable[str | Path], is_current: Callable[[Path, Result], bool] = lambda *_: True
) -> list[Result]:
    """Read result files, run folders, and folders that hold either. A result that is found twice counts once.

    `is_current` gets each file's path and result, and says whether to keep it.
    """
    results: list[Result] = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Name a run folder, a result file, or a folder that holds them.")
        found = result_files(path) if path.is_dir() else [path]
        if not found and _is_run(path):
            raise InputError(f"the run {path} has not been scored yet. Run `pct evaluate {path}` first.")
        if not found:
            raise InputError(f"{path} holds no result files and no scored runs. `pct evaluate RUN` makes them.")
        for file in found:
            if is_current(file, result := read_result(file)) and result not in results:
                results.append(result)
    return results


def _is_run(folder: Path) -> bool:
    return (folder / "run.json").is_file() or (folder / "evaluations").is_dir()


def result_files(folder: Path) -> list[Path]:
    """List the result files of a run, or of all the runs and folders in a folder."""
    if _is_run(folder):
        return sorted(folder.glob("evaluations/[!.]*.json"))
    files = []
    for path in sorted(folder.glob("[!.]*")):
        if _is_run(path) or (path.is_dir() and not path.is_symlink()):
            found = result_files(path)
            if not found and _is_run(path):
                notice(f"left out {path}, which has not been scored yet.")
            files += found
        elif path.suffix == ".json" and _is_other_json(path):
            notice(f"left out {path}, which is not the result of an evaluation.")
        elif path.suffix == ".json":
            files.append(path)
    return files


def _is_other_json(path: Path) -> bool:
    """Whether a file is valid JSON of another kind. A damaged file may be a seed, so it is never passed over."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return not (isinstance(value, dict) and "languages" in value and "run" in value)


def read_result(path: Path) -> Result:
    """Read one result file. Inside a run, it takes the present name of the run's folder."""
    result = cast(Result, read_versioned_json(path, FORMAT_VERSION, _IF_DAMAGED))
    _check(result, path)
    result.setdefault("pooled", pooled_scores(np.array(result["confusion"]), result["labels"]))
    evaluations, run = path.resolve().parent, result["run"]
    folder = evaluations.parent
    if result["format_version"] < 3:
        correct_method_name(run, result["history"])
    if evaluations.name == "evaluations" and (folder / "run.json").is_file() and run.get("name") != folder.name:
        # A run that was fine-tuned from this one knows it by its former name.
        run.update({"former_name": run.get("name"), "name": folder.name})
    return result


def _check(result: Result, path: Path) -> None:
    for key, kind in _REQUIRED.items():
        if not isinstance(result.get(key), kind):
            raise InputError(
                f"{path} is not the result of an evaluation: it has no {key!r}. "
                "Name a file from a run's evaluations folder, or move this one away."
            )
    try:
        whole = bool(result["languages"]) and all(
            {"accuracy", "interval", "macro_f1", "per_label"} <= scores.keys()
            and group in result["test"]["pair_hashes"]
            and {len(part) for part in pair_record(result, group)} == {scores["n"]} == {np.sum(scores["confusion"])}
            for group, scores in result["languages"].items()
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        whole = False
    if not whole or not {"interval", "macro_f1", "per_label", "confusion", "history"} <= result.keys():
        raise DamagedFile(f"{path} is damaged: some of its scores or pair records are missing. {_IF_DAMAGED}")


def _thinned(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Shorten the history to HISTORY_ROWS rows, each with the mean losses and last other values of some steps."""
    stride = max(1, math.ceil(len(history) / HISTORY_ROWS))
    columns = dict.fromkeys(key for row in history for key in row if key != "accuracy")
    thinned = []
    for start in range(0, len(history), stride):
        row = {}
        for key in columns:
            values = [each.get(key) for each in history[start : start + stride]]
            if finite := [value for value in values if value is not None and math.isfinite(value)]:
                value = mean_of_known(finite) if is_loss(key) else finite[-1]
                row[key] = int(finite[-1]) if key == "step" else float(f"{value:.4g}")
        thinned.append(row)
    return thinned


def _lines(value: Any, depth: int) -> str:
    if isinstance(value, dict) and value and (depth < 2 or all(isinstance(each, str) for each in value.values())):
        items = [f"{json.dumps(key, ensure_ascii=False)}: {_lines(each, depth + 1)}" for key, each in value.items()]
        brackets = "{}"
    elif isinstance(value, list) and value and depth < 2 and isinstance(value[0], dict):
        items, brackets = [_lines(each, depth + 1) for each in value], "[]"
    else:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    indent = "\n" + " " * depth
    return brackets[0] + ",".join(f"{indent} {item}" for item in items) + indent + brackets[1]
