"""The version that is served, and the watch for a newer one."""

import asyncio
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pct_tf.devices.runtime import release_freed_memory
from pct_tf.errors import InputError
from pct_tf.export.folders import exported_versions, latest_version
from pct_tf.progress import notice


class Version(NamedTuple):
    number: int
    # As `load_version` gives it.
    model: Any


class Versions:
    """Serves the highest version of a folder that loads. A request keeps the `current` that it came to."""

    def __init__(self, folder: str | Path, load: Callable[[Path], Any], poll_seconds: float) -> None:
        self._folder, self._load, self._poll_seconds = folder, load, poll_seconds
        path, number = latest_version(folder)
        self.current = Version(number, self._warmed_up(path))
        self._path: Path | None = path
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
        if self._path not in dict(found):
            self._path = None  # what comes under that name next is another model
        self.failed = {number: self.failed[number] for _, number in found if number in self.failed}
        for path, number in found:
            if path == self._path:
                return
            files = [(file, file.stat().st_size, file.stat().st_ctime_ns) for file in sorted(path.rglob("*"))]
            if self.failed.get(number) == files:
                continue
            try:
                model = self._warmed_up(path)
            except Exception as error:
                self.failed = self.failed | {number: files}
                notice(f"version {self.current.number} is still served, since {number} failed: {error}")
                continue
            self._retired = weakref.ref(self.current.model)
            self._path, self.current = path, Version(number, model)
            self.failed = {other: files for other, files in self.failed.items() if other > number}
            notice(f"version {number} is now served.")
            return

    def _warmed_up(self, path: Path) -> Any:
        model = self._load(path)
        model.predict({"premise": ["It rains."], "hypothesis": ["It is wet."], "language": [""]})
        return model
