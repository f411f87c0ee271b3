"""The files of a run's model/ folder: whether they are whole, and a digest of their content."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pct_tf.backbone.pretrained import WEIGHTS
from pct_tf.training.checkpoints import is_whole


def find_damage(model: Path, sizes: Mapping[str, int]) -> str | None:
    """Say which file is missing, empty or cut short, if any. `sizes` are those that the files were written with."""
    if not model.exists():
        return f"{model} was dropped or is missing"
    for path in sorted({*_files(model), *(model / name for name in (WEIGHTS, *sizes))}):
        if not is_whole(path, sizes.get(path.name, 1)):
            return f"{path} is missing, empty or cut short"
    return None


def file_stamps(paths: Iterable[Path]) -> list[list[object]]:
    """A value that changes whenever one of the files does, and takes no reading."""
    found = [(path.name, path.stat()) for path in paths if path.is_file()]
    return [[name, status.st_size, status.st_mtime_ns, status.st_ctime_ns] for name, status in found]


def weights_digest(model: Path, remembered: Path, has_weights: bool) -> dict[str, object]:
    """The `digest` of the files' content, with their `stamps`.

    `remembered` may hold an earlier answer. That spares reading unchanged files, and stands for lost ones.
    """
    before: dict[str, object] = {"digest": None, "stamps": []}
    with suppress(OSError, ValueError, TypeError):
        before |= json.loads(remembered.read_bytes())
    stamps = file_stamps(_files(model))
    if stamps == before["stamps"] or not has_weights:
        return dict(before)
    return {"digest": files_digest(_files(model)), "stamps": stamps}


def files_digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _files(model: Path) -> list[Path]:
    return sorted(filter(Path.is_file, model.glob("[!.]*")))
