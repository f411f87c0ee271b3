"""Digests of all that a stored result depends on, to tell whether it is out of date."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pct_tf.errors import DamagedFile
from pct_tf.progress import notice
from pct_tf.report.result_types import Result
from pct_tf.report.results import read_results
from pct_tf.runs.folder import RunFolder
from pct_tf.runs.summary import prompt_summary
from pct_tf.storage import write_json

Basis = dict[str, object]
_WORDS = {
    "weights": "the weights",
    "settings": "the settings in run.json",
    "task": "task.toml",
    "calibration": "calibration.json",
    "search": "the reading of the pairs",
    "pairs": "the pairs' ids",
}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def run_basis(folder: RunFolder) -> Basis:
    """A digest of each thing in the run that decides its answers. `weights` is None if they are gone and unknown."""
    files = {"task": folder.task_file, "calibration": folder.calibration}
    return {
        "weights": folder.weights_digest()["digest"],
        "settings": digest(json.dumps(folder.record().settings, sort_keys=True).encode()),
        **{name: digest(path.read_bytes()) if path.is_file() else None for name, path in files.items()},
    }


def remember_weights(folder: RunFolder) -> None:
    """Keep the weights' digest in the run, whose lock the caller holds."""
    write_json(folder.digest_file, folder.weights_digest())


def changes(result: Result, folder: RunFolder, now: Basis) -> list[str]:
    """Name the things in `now` that have changed since the result was made."""
    calibrated = result["test"].get("calibrated")
    if "basis" not in result:
        # A result of version 1 recorded none of this. But it is older than any calibration of version 2.
        with suppress(OSError, ValueError, KeyError):
            if not calibrated or json.loads(folder.calibration.read_bytes())["format_version"] == 1:
                return []
        return [_WORDS["calibration"]]
    unknown = {"calibration"} if not calibrated else set()
    unknown |= {"weights"} if now["weights"] is None else set()
    return [_WORDS[key] for key, value in now.items() if key not in unknown and result["basis"].get(key) != value]


def is_current(path: Path, result: Result, bases: dict[Path, Basis]) -> bool:
    """Whether a result file still describes its run; with a notice if not. If so, it gains any prompt that it lacks.

    `bases` keeps each run's, for reuse.
    """
    folder = RunFolder(path.resolve().parent.parent)
    if path.resolve().parent != folder.evaluations or not folder.has_record():
        return True
    if folder.path not in bases:
        bases[folder.path] = run_basis(folder)
    if changed := changes(result, folder, bases[folder.path]):
        notice(f"left out {path}: {' and '.join(changed)} changed after it was scored. Evaluate it again.")
    elif "prompt" not in result["run"]:  # as in versions 1 and 2
        with suppress(DamagedFile):
            result["run"] |= prompt_summary(folder)
    return not changed


def read_current_results(paths: Iterable[str | Path]) -> list[Result]:
    """As `read_results`, less those that are out of date."""
    bases: dict[Path, Basis] = {}
    return read_results(paths, lambda path, result: is_current(path, result, bases))
