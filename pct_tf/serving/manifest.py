"""pct.json: what an export says of itself. No TensorFlow."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pct_tf.runtime import library_versions
from pct_tf.storage import read_versioned_json

if TYPE_CHECKING:
    from pct_tf.training.run import Run

FORMAT_VERSION = 1
MANIFEST = "pct.json"


def describe(run: "Run") -> dict[str, Any]:
    """The part that both formats share. Exports get published, so it holds no path."""
    from pct_tf.training.calibration import Calibration

    return {
        "format_version": FORMAT_VERSION,
        "task": run._task.name,
        "method": run._settings.method,
        "labels": list(run.labels),
        "source_language": run._task.source_language,
        "max_length": run._settings.max_length,
        "offsets": Calibration.read(run._folder.calibration).offsets,
        "versions": library_versions(),
    }


def check_manifest(folder: Path) -> None:
    read_versioned_json(folder / MANIFEST, FORMAT_VERSION)
