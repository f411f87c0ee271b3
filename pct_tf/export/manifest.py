"""pct.json: what an export says of itself. Reading it takes neither TensorFlow nor pandas."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pct_tf.devices.runtime import library_versions
from pct_tf.errors import InputError
from pct_tf.export.folders import MANIFEST, own_files
from pct_tf.storage import read_versioned_json

if TYPE_CHECKING:
    from pct_tf.run.trained import Trained

# docs/formats.md lists the keys that version 2 adds.
FORMAT_VERSION = 2


def describe(run: "Trained") -> dict[str, Any]:
    """The part that all formats share. Exports get published, so it holds no path."""
    threshold = run.threshold()
    return {
        "format_version": FORMAT_VERSION,
        "task": run.task.name,
        "method": run.settings.method.name,
        "labels": list(run.task.labels),
        "source_language": run.task.source_language,
        "max_length": run.settings.max_length,
        "offsets": run.calibration().offsets,
        "threshold": threshold.to_json() if threshold else None,
        "versions": library_versions(),
    }


def read_manifest(version: Path) -> dict[str, Any]:
    path = own_files(version) / MANIFEST
    if not path.is_file():
        raise InputError(f"{version} has no {path.relative_to(version)}, so `pct export` did not write it.")
    return read_versioned_json(path, FORMAT_VERSION, "Copy the export again, or export the run again.")
