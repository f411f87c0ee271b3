"""The version that is served, and the watch for a newer one."""

import asyncio
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pct_tf.deploy.folders import exported_versions, latest_version
from pct_tf.deploy.signature_names import Columns
from pct_tf.deploy.workload import predict_in_pieces
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.training.runtime import release_freed_memory


class Version(NamedTuple):
    number: int
    # As `load_version` gives it.
    model: Any

    def predict(self, columns: Columns, step: Callable[[], object]) -> Columns:
        return predict_in_pieces(self.model, columns, step)


class Versions:
    """Serves the highest version of a folder that loads. A request keeps the `current` that it came to."""

    def __init__(self, folder: str | Path, load: Callable[[Path], Any], poll_seconds: float) -> None:
        self._folder, self._load, self._poll_seconds = folder, load, poll_seconds
        path, number = latest_version(folder)
        self._path, self._files = path, _file_states(path)
        self.current = Version(number, self._warmed_up(path))
        # The versions that would not load, each with the state of its files then. One that changes is tried again.
        self.failed: dict[int, object] = {}
        self._retired: Callable[[], object] | None = None

    async def watch(self) -> None:
        while self._poll_seconds:
            await asyncio.sleep(self._poll_seconds)
            # A folder that is being replaced can be unreadable for a moment.
            with suppress(OSError, InputError):
                await asyncio.to_thread(self.refresh)

    def refresh(self) -> None:
        if self._retired and self._retired() is None:
            self._retired = None
            release_freed_memory()
        found = exported_versions(self._folder)
        self.failed = {number: self.failed[number] for _, number in found if number in self.failed}
        for path, number in found:
            files = _file_states(path)
            if files not in (self._files, self.failed.get(number)):
                self._try_to_serve(path, number, files)
            # The served version stays even while its files are being replaced.
            if path == self._path:
                return

    def _try_to_serve(self, path: Path, number: int, files: list[object]) -> None:
        try:
            model = self._warmed_up(path)
        except Exception as error:
            self.failed = self.failed | {number: files}
            notice(f"version {self.current.number} is still served, since {number} failed: {error}")
            return
        self._retired = weakref.ref(self.current.model)
        self._path, self._files, self.current = path, files, Version(number, model)
        self.failed = {other: states for other, states in self.failed.items() if other > number}
        notice(f"version {number} is now served.")

    def _warmed_up(self, path: Path) -> Any:
        model = self._load(path)
        model.predict({"premise": ["It rains."], "hypothesis": ["It is wet."], "language": [""]})
        return model


def _file_states(version: Path) -> list[object]:
    """Make a value that changes when a version's files do, leaving out dead links and Python's cache."""
    files = (file for file in sorted(version.rglob("*")) if file.suffix != ".pyc" and os.path.isfile(file))
    return [(file, file.stat().st_size, file.stat().st_ctime_ns) for file in files]
