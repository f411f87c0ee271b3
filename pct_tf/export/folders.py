"""Where exports go, and how they are found again. No TensorFlow."""

from pathlib import Path

from pct_tf.errors import InputError

GRAPH = "saved_model.pb"
EXTRA_ASSETS = "assets.extra"


def unused(out: str | Path) -> Path:
    path = _local_folder(out)
    if path.exists() and any(path.iterdir()):
        raise InputError(f"{path} is not empty, and an export overwrites nothing. Choose a new or empty folder.")
    return path


def next_version(out: str | Path) -> Path:
    base = _local_folder(out)
    versions = _versions(base)
    if not any((path / GRAPH).exists() for path in versions) and (others := sorted(base.glob("[!.]*"))):
        raise InputError(
            f"{base} holds something that is not a version of a SavedModel ({others[0].name}). "
            "Choose a new or empty folder, or that of an earlier export."
        )
    return base / str(int(versions[-1].name) + 1 if versions else 1)


def latest_version(folder: str | Path) -> tuple[Path, int]:
    """The highest version under `folder`, or `folder` if it is itself a SavedModel, and its number."""
    base = _local_folder(folder)
    found = [path for path in (*_versions(base), base) if (path / GRAPH).is_file()]
    if not found:
        cause = "holds no SavedModel" if base.exists() else "does not exist"
        raise InputError(f"{base} {cause}. Pass the DIR of `pct export RUN --to savedmodel --out DIR`.")
    path = found[-1].resolve()
    return path, int(found[-1].name) if _is_version(found[-1]) else 1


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
