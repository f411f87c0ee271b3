"""A run's folder: what is in it, and who may write there. docs/formats.md describes the files."""

import dataclasses
import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd

from pct_tf.errors import InputError, option
from pct_tf.progress import notice
from pct_tf.settings.method import Method
from pct_tf.settings.settings import Settings, from_mapping
from pct_tf.storage import PARTIAL_PREFIX, read_versioned_json, remove_folder, replacing, write_json, write_text
from pct_tf.tasks import Task, load_task, task_to_toml

# Version 2 adds `own_method`, `needs_class` and `preset_was_named` to run.json. Version 1 reads as if they were null.
FORMAT_VERSION = 2
_LOCK = ".lock"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        if "://" in str(path):
            raise InputError(
                f"{path} is an address. A run needs a local folder, or a mounted one such as Google Drive."
            )
        self.path = Path(path).expanduser()
        self.record_file = self.path / "run.json"
        self.model = self.path / "model"
        self.checkpoints = self.path / "checkpoints"
        self.evaluations = self.path / "evaluations"
        self.calibration = self.path / "calibration.json"
        self._task_file = self.path / "task.toml"
        self._history_file = self.path / "history.csv"
        self._keys_file = self.path / "training_pairs.npy"

    def record(self) -> dict[str, Any]:
        if not self.record_file.is_file():
            found = "it has no run.json" if self.path.is_dir() else "there is no such folder"
            raise InputError(f"{self.path} is not a run: {found}. Pass the folder that training wrote.")
        return read_versioned_json(self.record_file, FORMAT_VERSION)

    def settings(self) -> Settings:
        """A user's own method comes without its class."""
        record = self.record()
        values = record["settings"]
        if own := record.get("own_method"):
            values = {**values, "method": Method.from_record(values["method"], own)}
        return from_mapping(Settings, values)

    def state(self) -> str:
        """`new`, `training` or `trained`."""
        return self.record()["state"] if self.record_file.exists() else "new"

    def task(self) -> Task:
        return load_task(self._task_file)

    def history(self) -> list[dict[str, float]]:
        rows = pd.read_csv(self._history_file).to_dict("records")
        return [{name: value for name, value in row.items() if pd.notna(value)} for row in rows]

    def training_keys(self) -> np.ndarray:
        """A hash of each training pair, by which an evaluation counts the pairs that the model has seen."""
        return np.load(self._keys_file, allow_pickle=False)

    def trained_model(self) -> Path:
        if self.record()["state"] != "trained":
            raise InputError(f"{self.path} has not finished training. Run its `pct train` command again to resume.")
        if not self.model.is_dir():
            raise InputError(f"{self.path} no longer has its weights, only its scores. Train it again in a new folder.")
        return self.model

    def check_usable(self) -> None:
        """A new run needs an empty folder, or none."""
        if self.record_file.exists() or not self.path.exists():
            return
        if not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Choose a folder for {option('out')}.")
        names = sorted(entry.name for entry in self.path.iterdir())
        if others := [name for name in names if name != _LOCK and not name.startswith(PARTIAL_PREFIX)]:
            raise InputError(
                f"{self.path} holds something that is not a run ({others[0]}). Choose a new or empty folder."
            )

    def check_same(self, task: Task, settings: Settings, data: dict[str, Any] | None) -> None:
        """Refuse to go on with a run under other settings, another task or, if `data` is given, other pairs."""
        if not self.record_file.exists():
            return
        begun = self.settings()
        before, now = ({**each.to_json(), "own_method": each.method.to_record()} for each in (begun, settings))
        differences = [
            f"{name} is {before[name]!r} there and {now[name]!r} now" for name in now if before[name] != now[name]
        ]
        # A prompt that the run does not use may have been added or changed.
        if self._task_file.exists() and _as_used(self.task(), begun) != _as_used(task, begun):
            differences.append("the task differs")
        for split in ("train", "dev"):
            if data and self.record()["data"][f"{split}_hash"] != data[f"{split}_hash"]:
                differences.append(f"the {split} pairs differ")
        if differences:
            raise InputError(
                f"{self.path} holds another run: {'; '.join(differences)}. Choose another {option('out')}."
            )

    @contextmanager
    def locked(self, wait_seconds: float = 0) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / _LOCK)
        try:
            lock.acquire(timeout=wait_seconds)
        except filelock.Timeout:
            raise InputError(f"another process is writing to {self.path}. Wait for it, or stop it.") from None
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            notice(f"the file system of {self.path} has no locks: start no second process on this run.")
        try:
            yield
        finally:
            lock.release()

    def begin(self, task: Task, record: dict[str, Any], keys: np.ndarray) -> None:
        """Write the files that describe a run. A resumed run keeps its run.json."""
        # run.json comes first, since it is what marks the folder as ours.
        if not self.record_file.exists():
            write_json(self.record_file, {"format_version": FORMAT_VERSION, "state": "training", **record})
        write_text(self._task_file, task_to_toml(task))
        with replacing(self._keys_file) as partial:
            np.save(partial, np.unique(keys), allow_pickle=False)
        for leftover in self.path.glob(f"{PARTIAL_PREFIX}*"):
            remove_folder(leftover)

    def update(self, **changes: Any) -> None:
        write_json(self.record_file, {**self.record(), **changes})

    def write_history(self, history: list[dict[str, float]]) -> None:
        write_text(self._history_file, pd.DataFrame(history).to_csv(index=False, float_format="%.6g"))


def _as_used(task: Task, settings: Settings) -> str:
    """The task as a file, less the prompts that the settings do not use. The order of its templates counts."""
    used = {name: prompt for name, prompt in task.prompts.items() if name in ("default", settings.prompt)}
    return task_to_toml(dataclasses.replace(task, prompts=used))
