"""pct.json: what an export says of itself. No TensorFlow."""

from typing import Any

from pct_tf.devices.runtime import library_versions
from pct_tf.run.trained import Trained

# docs/formats.md lists the keys that version 2 adds.
FORMAT_VERSION = 2
MANIFEST = "pct.json"


def describe(run: Trained) -> dict[str, Any]:
    """The part that both formats share. Exports get published, so it holds no path."""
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
