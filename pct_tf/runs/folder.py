"""A run's folder: what is in it, and who may write there. docs/formats.md describes the files."""

import dataclasses
import errno
import hashlib
import io
import json
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd

from pct_tf.errors import DamagedFile, InputError, option
from pct_tf.migrations import with_method_name, with_search_setting
from pct_tf.progress import muted_notices, notice
from pct_tf.runs.model_files import find_damage, weights_digest
from pct_tf.runs.record import FORMAT_VERSION, RunRecord
from pct_tf.storage import (
    PARTIAL_PREFIX,
    creating_folder,
    read_versioned_json,
    remove_folder,
    write_bytes,
    write_json,
    write_text,
)
from pct_tf.tasks.method import Method
from pct_tf.tasks.settings import Settings, from_mapping
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import load_task, task_to_toml

_LOCK = ".lock"
_TRAIN_AGAIN = "Run its training command again"


class MissingWeights(InputError):
    """A run that was trained no longer has its weights, or they are not whole."""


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
        self.threshold = self.path / "threshold.json"
        self.validation = self.path / "validation.json"
        self.task_file = self.path / "task.toml"
        self._history_file = self.path / "history.csv"
        self._keys_file = self.path / "training_pairs.npy"
        # run.json as it was first written. It is never rewritten, so it is the safer of the two.
        self._first_record = self.path / ".first-run.json"
        self.digest_file = self.path / ".weights-digest.json"
        self._noticed: set[str] = set()

    def has_record(self) -> bool:
        return self.record_file.is_file() or self._first_record.is_file()

    def record(self) -> RunRecord:
        """Read run.json. A late upload can leave it out of date, so a run with whole weights counts as trained."""
        if not self.has_record():
            found = "it has no run.json" if self.path.is_dir() else "there is no such folder"
            raise InputError(f"{self.path} is not a run: {found}. Pass the folder that training wrote.")
        way_out = f"Copy the run again, or train it anew with {overwrite_option()}."
        try:
            record = read_versioned_json(self.record_file, FORMAT_VERSION, way_out)
        except DamagedFile as error:
            try:
                record = read_versioned_json(self._first_record, FORMAT_VERSION)
            except DamagedFile:
                raise error from None
            self.notice_once(f"{self.record_file} is missing or damaged, so its copy from the run's start is used.")
        if not {"state", "settings"} <= record.keys():
            raise InputError(f"{self.record_file} is not the record of a pct-tf run.")
        is_stored = record["state"] == "training" and not self._damage()
        return RunRecord.from_json(record | ({"state": "trained"} if is_stored else {}))

    def settings(self) -> Settings:
        """A user's own method comes without its class."""
        record = self.record()
        values = with_search_setting(record.settings, record.preset, has_origin=bool(record.origin))
        if record.own_method:
            values = {**values, "method": Method.from_record(values["method"], record.own_method)}
        return with_method_name(from_mapping(Settings, values), record.format_version, self.task_file)

    def state(self) -> str:
        """`new`, `training`, `trained`, or `no weights` for a trained run that lacks them."""
        records = [path for path in (self.record_file, self._first_record) if path.exists()]
        holds_work = self.model.exists() or self.evaluations.exists() or any(self.checkpoints.glob("step-*"))
        if not records or not (holds_work or any(path.stat().st_size for path in records)):
            return "new"
        state = self.record().state
        return "no weights" if state == "trained" and self._damage() else state

    def task(self) -> Task:
        try:
            task = load_task(self.task_file)
        except InputError as error:
            raise DamagedFile(f"{error} If {self.task_file} is lost or damaged: {_TRAIN_AGAIN.lower()}.") from error
        record = self.record()
        if record.labels and record.labels != list(task.labels) and set(record.labels) == set(task.labels):
            raise DamagedFile(
                f"{self.task_file} has its labels in another order than the run was trained with, which would "
                f"swap its answers. Restore {', '.join(record.labels)}, or {_TRAIN_AGAIN.lower()}."
            )
        if record.task_hash not in (None, task_hash(task, self.settings())):
            self.notice_once(
                f"{self.task_file} is not the task that the run was trained with. If you did not change it, delete it "
                f"and {_TRAIN_AGAIN.lower()}, which writes it anew."
            )
        return dataclasses.replace(task, columns=record.columns)

    def history(self) -> list[dict[str, float]]:
        """Empty, with a notice, if the file is damaged: only a plot needs it."""
        if self.record().is_imported:
            return []
        with suppress(OSError, ValueError):
            table = pd.read_csv(self._history_file, dtype=float)
            if len(table) and self._history_file.read_bytes().endswith(b"\n"):
                return [{key: x for key, x in row.items() if pd.notna(x)} for row in table.to_dict("records")]
        notice(
            f"{self._history_file} is missing or damaged, so reports will lack its loss plot. Copy it again if you can."
        )
        return []

    def training_keys(self) -> np.ndarray | None:
        """A hash of each pair that the model was trained on. None, with a notice, if their file is damaged."""
        try:
            return np.load(self._keys_file, allow_pickle=False)
        except (OSError, ValueError, EOFError):
            self.notice_once(
                f"{self._keys_file} is missing or damaged, so test pairs that were trained on go uncounted. "
                f"{_TRAIN_AGAIN}, which writes it anew."
            )
            return None

    def trained_model(self) -> Path:
        if self.record().state != "trained":
            raise InputError(f"{self.path} has not finished training. {_TRAIN_AGAIN} to resume.")
        if damage := self._damage():
            raise MissingWeights(f"{self.path} no longer has its weights: {damage}. {_TRAIN_AGAIN} to make them anew.")
        return self.model

    def weights_digest(self) -> dict[str, object]:
        return weights_digest(self.model, self.digest_file, has_weights=not self._damage())

    def _damage(self) -> str | None:
        sizes = {}
        with suppress(OSError, ValueError):
            sizes = json.loads(self.record_file.read_bytes()).get("model_files", {})
        return find_damage(self.model, sizes)

    def check_usable(self) -> None:
        """A new run needs an empty folder, or none."""
        if self.has_record():
            # Another program may have a run.json too, and its folder must never be overwritten.
            with suppress(DamagedFile):
                self.record()
            return
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Choose a folder for {option('out')}.")
        names = sorted(entry.name for entry in self.path.iterdir())
        if others := [name for name in names if name != _LOCK and not name.startswith(PARTIAL_PREFIX)]:
            raise InputError(
                f"{self.path} holds something that is not a run ({others[0]}). Choose a new or empty folder."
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

    def begin(self, task: Task, record: RunRecord, keys: np.ndarray) -> None:
        """Write the files that describe a run. One that is resumed or trained again keeps its record."""
        # The record comes first, since it is what marks the folder as ours.
        if self.state() == "new":
            for path in (self.record_file, self._first_record):
                write_json(path, vars(record))
        self.update(state="training")
        self._write_task_and_keys(task, keys)
        for leftover in self.path.glob(f"{PARTIAL_PREFIX}*"):
            remove_folder(leftover)

    def mend(self, task: Task, keys: Callable[[], np.ndarray]) -> None:
        """Rewrite a trained run's task file and pair hashes if they are damaged."""
        if self.checkpoints.exists():  # it was stopped just as it finished
            with self.locked(wait_seconds=10):
                remove_folder(self.checkpoints)
        with muted_notices():
            has_keys = self.training_keys() is not None
            with suppress(DamagedFile):
                task = self.task()
                if has_keys:
                    return
        with self.locked(wait_seconds=10):
            self._write_task_and_keys(task, keys())
        notice(f"{self.task_file.name} and {self._keys_file.name} were written anew, since one of them was damaged.")

    def clear(self) -> None:
        """Remove the run, and leave any file of the user's. The record goes last, so the folder stays known as ours."""
        for folder in (self.evaluations, self.checkpoints, self.path / "tensorboard", self.model):
            remove_folder(folder)
        files: tuple[Path, ...] = (
            self.calibration,
            self.task_file,
            self._history_file,
            self._keys_file,
            self.digest_file,
        )
        files += tuple(each.with_suffix(".parquet") for each in (self.calibration, self.threshold))
        for file in (*files, self.threshold, self.validation, self._first_record, self.record_file):
            file.unlink(missing_ok=True)

    def _write_task_and_keys(self, task: Task, keys: np.ndarray) -> None:
        # A file that asks the same stays as it is, since any change to it would outdate the run's results.
        is_same, settings = False, self.settings()
        with suppress(InputError):
            is_same = task_hash(load_task(self.task_file), settings) == task_hash(task, settings)
        if not is_same:
            write_text(self.task_file, task_to_toml(task))
        # NumPy's own file writer reports a full disk without its cause.
        content = io.BytesIO()
        np.save(content, np.unique(keys), allow_pickle=False)
        write_bytes(self._keys_file, content.getvalue())

    def notice_once(self, message: str) -> None:
        if message not in self._noticed:
            self._noticed.add(message)
            notice(message)

    def store_model(self, write: Callable[[Path], object]) -> None:
        """Have `write` fill model/, and only then mark the run as trained."""
        remove_folder(self.model)
        with creating_folder(self.model) as partial:
            write(partial)
        self.update(state="trained", model_files={path.name: path.stat().st_size for path in self.model.iterdir()})

    def update(self, **changes: Any) -> None:
        write_json(self.record_file, vars(dataclasses.replace(self.record(), **changes)))

    def write_history(self, history: list[dict[str, float]]) -> None:
        write_text(self._history_file, pd.DataFrame(history).to_csv(index=False, float_format="%.6g"))


def overwrite_option() -> str:
    # The command is named, since the experiment scripts have no such flag.
    return option("overwrite", True, flag="pct train --overwrite")


def task_hash(task: Task, settings: Settings) -> str:
    """A hash of the task, less the prompts that the settings do not use. The order of its templates counts."""
    used = {name: prompt for name, prompt in task.prompts.items() if name in ("default", settings.prompt)}
    content = tomllib.loads(task_to_toml(dataclasses.replace(task, prompts=used)))
    del content["format_version"]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
