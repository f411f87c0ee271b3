"""Overwriting a run. The new run is built in a hidden folder inside the old one, and moves up once it is complete."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pct_tf.errors import DamagedFile
from pct_tf.runs.folder import RunFolder
from pct_tf.storage import remove_folder

# The hidden folder's name while the old run exists, and its name after the old run has been deleted.
_STAGING, _MOVING = ".replacement", ".incoming"
# In the hidden folder until the new run has all that it needs. One that has only its weights must not move up.
_UNFINISHED = ".unfinished"


def staging_folder(run: RunFolder) -> RunFolder:
    return RunFolder(run.path / _STAGING)


@contextmanager
def replacing_run(run: RunFolder, resume: bool = False) -> Iterator[RunFolder]:
    """Yield the staging folder, which replaces `run` if the block succeeds. The caller holds the lock of `run`."""
    staged = staging_folder(run)
    if not resume:
        remove_folder(staged.path)
    staged.path.mkdir(exist_ok=True)
    (staged.path / _UNFINISHED).touch()
    try:
        yield staged
    except BaseException:
        if not any(staged.checkpoints.glob("step-*")) and not staged.model.exists():
            remove_folder(staged.path)
        raise
    (staged.path / _UNFINISHED).unlink()
    _move_up(run)


def finish_replacement(run: RunFolder) -> None:
    """Complete a replacement whose process was killed after the new run was complete."""
    if _is_ready(run):
        with run.locked(wait_seconds=60):
            if _is_ready(run):
                _move_up(run)


def _is_ready(run: RunFolder) -> bool:
    with suppress(DamagedFile):
        staged = staging_folder(run)
        return (run.path / _MOVING).is_dir() or (
            not (staged.path / _UNFINISHED).exists() and staged.state() == "trained"
        )
    return False


def _move_up(run: RunFolder) -> None:
    """Each step can be repeated after a kill."""
    moving = run.path / _MOVING
    if not moving.exists():
        run.clear()
        staging_folder(run).path.rename(moving)
    for entry in sorted(moving.iterdir(), key=lambda entry: entry.name.endswith("run.json")):
        entry.replace(run.path / entry.name)
    moving.rmdir()
