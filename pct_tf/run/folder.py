"""A run's folder: what is in it, and who may write there. docs/formats.md describes the files."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd

from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.settings.settings import Settings, from_mapping
from pct_tf.storage import PARTIAL_PREFIX, read_versioned_json, replacing, write_json, write_text
from pct_tf.tasks import Task, load_task, task_to_toml

FORMAT_VERSION = 1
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
            raise InputError(f"{self.path} is not a run: {found}. Pass the --out folder of `pct train`.")
        return read_versioned_json(self.record_file, FORMAT_VERSION)

    def settings(self) -> Settings:
        return from_mapping(Settings, self.record()["settings"])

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
            raise InputError(f"{self.path} is a file. Choose a folder for --out.")
        names = sorted(entry.name for entry in self.path.iterdir())
        if others := [name for name in names if name != _LOCK and not name.startswith(PARTIAL_PREFIX)]:
            raise InputError(
                f"{self.path} holds something that is not a run ({others[0]}). Choose a new or empty folder."
            )

    def check_same(self, task: Task, settings: Settings, data: dict[str, Any] | None = None) -> None:
        """Only the command that began a run may go on with it."""
        if not self.record_file.exists():
            return
        before, now = self.settings().to_json(), settings.to_json()
        differences = [
            f"{name} is {before[name]!r} there and {now[name]!r} now" for name in now if before[name] != now[name]
        ]
        if self._task_file.exists() and task_to_toml(self.task()) != task_to_toml(task):
            differences.append("the task differs")
        for split in ("train", "dev") if data else ():
            if data and self.record()["data"][f"{split}_hash"] != data[f"{split}_hash"]:
                differences.append(f"the {split} pairs differ")
        if differences:
            raise InputError(f"{self.path} holds another run: {'; '.join(differences)}. Choose another --out.")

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
        # run.json comes first, since it is what marks the folder as ours.
        if not self.record_file.exists():
            write_json(self.record_file, {"format_version": FORMAT_VERSION, "state": "training", **record})
        write_text(self._task_file, task_to_toml(task))
        with replacing(self._keys_file) as partial:
            np.save(partial, np.unique(keys), allow_pickle=False)

    def update(self, **changes: Any) -> None:
        write_json(self.record_file, {**self.record(), **changes})

    def write_history(self, history: list[dict[str, float]]) -> None:
        write_text(self._history_file, pd.DataFrame(history).to_csv(index=False, float_format="%.6g"))
