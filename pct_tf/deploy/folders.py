"""Where exports go, and how they are found again. No TensorFlow."""

import os
from pathlib import Path

from pct_tf.errors import InputError

GRAPH = "saved_model.pb"
EXTRA_ASSETS = "assets.extra"
MANIFEST, TASK = "pct.json", "task.toml"
LITERT_MODEL = "model.tflite"


def unused(out: str | Path) -> Path:
    path = _local_folder(out)
    if path.exists() and any(path.iterdir()):
        raise InputError(f"{path} is not empty, and an export overwrites nothing. Choose a new or empty folder.")
    return path


def next_version(out: str | Path) -> Path:
    base = _local_folder(out)
    versions = _versions(base)
    if not any(map(_holds_model, versions)) and (others := sorted(base.glob("[!.]*"))):
        raise InputError(
            f"{base} holds something that is not a version of an export ({others[0].name}). "
            "Choose a new or empty folder, or that of an earlier export."
        )
    return base / str(int(versions[-1].name) + 1 if versions else 1)


def exported_versions(folder: str | Path) -> list[tuple[Path, int]]:
    """Each version under `folder` with its number, the highest first; or `folder`, if it is itself one."""
    base = _local_folder(folder)
    found = [base] if _holds_model(base) else filter(_holds_model, reversed(_versions(base)))
    return [(path.resolve(), int(path.name) if _is_version(path) else 1) for path in found]


def latest_version(folder: str | Path) -> tuple[Path, int]:
    if not (versions := exported_versions(folder)):
        base = _local_folder(folder)
        cause = "holds no SavedModel or LiteRT model" if base.exists() else "does not exist"
        raise InputError(f"{base} {cause}. Pass the DIR of `pct export RUN --out DIR`.")
    return versions[0]


def is_export(folder: str | Path) -> bool:
    base = Path(folder).expanduser()
    return base.is_dir() and not (base / "run.json").exists() and bool(exported_versions(base))


def is_litert(version: Path) -> bool:
    return (version / LITERT_MODEL).is_file()


def own_files(version: Path) -> Path:
    """The folder of a version's pct.json and task.toml."""
    return version if is_litert(version) else version / EXTRA_ASSETS


def _holds_model(path: Path) -> bool:
    # Unlike Path.is_file, this does not raise for a folder that cannot be read.
    return any(os.path.isfile(path / name) for name in (GRAPH, LITERT_MODEL))


def _local_folder(folder: str | Path) -> Path:
    if "://" in str(folder):
        raise InputError(f"{folder} is an address. Use a local folder, and copy it there afterwards.")
    path = Path(folder).expanduser()
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and a folder is needed.")
    return path


def _is_version(path: Path) -> bool:
    return path.name.isascii() and path.name.isdigit()


def _versions(base: Path) -> list[Path]:
    return sorted(filter(_is_version, base.glob("*")), key=lambda path: int(path.name))
