"""Writing a run as a SavedModel, which is kept only if its predictions match the run's."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf.devices.strategy import start_devices
from pct_tf.errors import InputError
from pct_tf.export.folders import EXTRA_ASSETS
from pct_tf.export.loaded import LoadedModel
from pct_tf.export.manifest import MANIFEST, describe
from pct_tf.export.signature_names import INPUTS, SIGNATURE, Columns
from pct_tf.pairs import ReadOptions
from pct_tf.progress import muted_notices, notice
from pct_tf.run.prediction import predict
from pct_tf.run.trained import Trained
from pct_tf.storage import creating_folder, write_json

# A GPU or TPU adds in another order, and approximates some functions.
_CPU_TOLERANCE, _ACCELERATOR_TOLERANCE = 1e-4, 2e-2
_PAIRS = (
    ("A man sings in the street.", "Someone makes music."),
    ("Der Zug fährt um acht.", "火车八点开。"),
    ("The sign says <mask> and </s>.", "Nobody reads it!"),
)


def write_saved_model(run: Trained, path: Path) -> Path:
    run, manifest = _in_float32(run), describe(run)
    classifier = run.predictor().classifier
    import tensorflow as tf

    from pct_tf.export.signature import Servable
    from pct_tf.export.warm_up import write_warm_up

    source, ask_in_source = run.task.source_language, run.settings.templates == "source"
    servable = Servable(
        classifier.text_module(), run.task.labels, source, manifest["offsets"], ask_in_source, manifest["threshold"]
    )
    # A word-vector model refuses a language that it has no vectors for, so of those only known ones are tried.
    templates = [] if run.settings.method.is_lexical else run.task.prompt(run.settings.prompt).templates
    probes = _probes([*dict.fromkeys([source, *templates, *manifest["offsets"]])], run.settings.max_length)
    with creating_folder(path) as folder:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(servable, str(folder), {SIGNATURE: servable.predict}, options)
        (folder / EXTRA_ASSETS).mkdir()
        write_json(folder / EXTRA_ASSETS / MANIFEST, manifest)
        write_warm_up(
            folder / EXTRA_ASSETS, [{name: texts[:count] for name, texts in probes.items()} for count in (1, 8)]
        )
        _compare(run, LoadedModel(folder), probes)
    return path


def _in_float32(run: Trained) -> Trained:
    if run.settings.precision == "float32":
        return run
    notice(f"the run computes in {run.settings.precision} and the export in float32, so their answers differ a little.")
    twin = Trained(run.folder.path, run.strategy, run.settings.method)
    twin.settings = dataclasses.replace(run.settings, precision="float32")
    return twin


def _probes(languages: Sequence[str], max_length: int) -> Columns:
    """A pair in each language, and then one with no language, an over-long one and a blank one."""
    rows = [(*pair, f"{code.upper()}-x") for code, pair in zip(languages, itertools.cycle(_PAIRS))]
    rows += [(*_PAIRS[2], ""), ("It rains, " * max_length, "It is wet.", languages[-1]), (" ", "It is wet.", "")]
    return {name: list(texts) for name, texts in zip(INPUTS, zip(*rows, strict=True), strict=True)}


def _compare(run: Trained, model: LoadedModel, probes: Columns) -> None:
    # Notices of cut and blank pairs would be about pairs that the user never gave.
    with muted_notices():
        answers = predict(run, pd.DataFrame(probes), ReadOptions())
    expected = answers[[f"probability_{label}" for label in run.task.labels]].fillna(0.0)
    difference = np.abs(np.array(model.predict(probes)["probabilities"]) - expected.to_numpy()).max()
    tolerance = _CPU_TOLERANCE if start_devices(run.strategy).kind == "cpu" else _ACCELERATOR_TOLERANCE
    if not difference <= tolerance:
        raise InputError(
            f"the SavedModel's probabilities differ from the run's by {difference:.2g}, and {tolerance:g} is allowed, "
            "so it was not kept. Check the installation with `pct doctor`."
        )
