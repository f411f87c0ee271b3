"""pct.json: an export's metadata. Reading it takes neither TensorFlow nor pandas."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pct_tf.deploy.folders import MANIFEST, own_files
from pct_tf.errors import InputError
from pct_tf.storage import read_versioned_json
from pct_tf.training.runtime import library_versions

if TYPE_CHECKING:
    from pct_tf.runs.trained import Trained

FORMAT_VERSION = 5


def describe(run: "Trained") -> dict[str, Any]:
    """The part that all formats share. Exports get published, so it holds no path."""
    return {
        "format_version": FORMAT_VERSION,
        "task": run.task.name,
        "method": run.settings.method.name,
        "max_length": run.settings.max_length,
        "columns": dict(run.task.columns),
        "versions": library_versions(),
        **vars(run.postprocessor()),
    }


def read_manifest(version: Path) -> dict[str, Any]:
    path = own_files(version) / MANIFEST
    if not path.is_file():
        raise InputError(f"{version} has no {path.relative_to(version)}, so `pct export` did not write it.")
    return read_versioned_json(path, FORMAT_VERSION, "Copy the export again, or export the run again.")


def searches(manifest: dict[str, Any]) -> bool:
    """Whether an export reads a long premise through a search."""
    return bool(manifest.get("run", {}).get("settings", {}).get("search"))
