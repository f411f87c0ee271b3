"""Helpers that the SavedModel and LiteRT exports share."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pct_tf.deploy.folders import MANIFEST, TASK, own_files
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.runs.families import transformer_setup
from pct_tf.runs.summary import run_summary
from pct_tf.runs.trained import Trained
from pct_tf.storage import write_json, write_text
from pct_tf.tasks.task_file import task_to_toml

if TYPE_CHECKING:
    from pct_tf.runs.transformer_classifier import TransformerClassifier


def in_float32(run: Trained) -> Trained:
    if run.settings.precision == "float32":
        return run
    notice(f"the run computes in {run.settings.precision} and the export in float32, so their answers differ a little.")
    twin = Trained(run.folder.path, run.strategy, run.settings.method)
    twin.settings = dataclasses.replace(run.settings, precision="float32")
    return twin


def transformer_of(run: Trained) -> "TransformerClassifier":
    """Give the classifier of a run that can be exported in 8 bits."""
    if run.settings.method.is_lexical:
        raise InputError(
            f"only a transformer can be exported in 8 bits, and this run is {run.settings.method.name}. "
            "Export it as a plain SavedModel."
        )
    classifier = run.predictor().classifier
    from pct_tf.backbone.fast_encoder import fast_obstacle

    if obstacle := fast_obstacle(classifier.model.backbone):
        raise InputError(f"this run cannot be exported in 8 bits: {obstacle}. Export it as a plain SavedModel.")
    return classifier


def clause_weights(run: Trained) -> np.ndarray | None:
    """Give the weights by which a run that checks claims tells them from small talk."""
    if run.settings.method.is_lexical or not run.settings.search:
        return None
    search = transformer_setup(run.task, run.settings, run.folder.trained_model()).preprocessor.search
    return cast(Any, run.predictor()).clause_weights() if search and search["checks"] else None


def write_description(run: Trained, version: Path, kind: str, dockerfile: str, manifest: dict[str, Any]) -> None:
    """Write the files beside the model. With them, the export can be scored and reported without its run."""
    own_files(version).mkdir(exist_ok=True)
    about = {"kind": kind, "asks_in": run.asks_in, "run": run_summary(run.folder)}
    write_json(own_files(version) / MANIFEST, manifest | about)
    write_text(own_files(version) / TASK, task_to_toml(run.task))
    write_text(version / "Dockerfile", dockerfile)
