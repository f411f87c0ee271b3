"""The way in to both exports. TensorFlow starts only once the run and the destination have been checked."""

from pathlib import Path
from typing import TYPE_CHECKING

from pct_tf.errors import unknown
from pct_tf.export import folders

if TYPE_CHECKING:
    from pct_tf.run.trained import Trained

FORMATS = ("savedmodel", "huggingface")


def export(run: "Trained", out: str | Path, to: str) -> Path:
    """Write `run` in one of FORMATS, and give the new folder."""
    if to not in FORMATS:
        raise unknown("export format", to, FORMATS)
    run.folder.trained_model()
    if to == "huggingface":
        from pct_tf.export.hugging_face import write_hugging_face

        return write_hugging_face(run, folders.unused(out))
    from pct_tf.export.saved_model import write_saved_model

    return write_saved_model(run, folders.next_version(out))
