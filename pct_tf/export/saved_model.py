"""Writing a run as a SavedModel. In float32, it is kept only if its predictions match the run's."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf.devices.strategy import start_devices
from pct_tf.errors import InputError
from pct_tf.export.agreement import Check, answers_of, moved_threshold, record_agreement
from pct_tf.export.dockerfiles import for_saved_model
from pct_tf.export.folders import EXTRA_ASSETS
from pct_tf.export.loaded import LoadedModel
from pct_tf.export.manifest import describe
from pct_tf.export.servable import in_float32, transformer_of, write_description
from pct_tf.export.signature_names import INPUTS, SIGNATURE, Columns
from pct_tf.run.trained import Trained
from pct_tf.storage import creating_folder

# A GPU or TPU adds in another order, and approximates some functions.
_CPU_TOLERANCE, _ACCELERATOR_TOLERANCE = 1e-4, 2e-2
_PAIRS = (
    ("A man sings in the street.", "Someone makes music."),
    ("Der Zug fährt um acht.", "火车八点开。"),
    ("The sign says <mask> and </s>.", "Nobody reads it!"),
)


def write_saved_model(run: Trained, path: Path, int8_check: Check | None = None) -> Path:
    """With `int8_check`, the word embeddings are stored in 8 bits, and the answers are compared on those pairs."""
    run, manifest = in_float32(run), describe(run)
    module = (
        transformer_of(run).text_module(int8_words=True) if int8_check else run.predictor().classifier.text_module()
    )
    import tensorflow as tf

    from pct_tf.export.signature import Servable
    from pct_tf.export.warm_up import write_warm_up

    source = run.task.source_language
    deciding, asking = run.deciding(), (run.template_languages(), run.settings.method.is_lexical)
    servable = Servable(module, deciding, *asking)
    if int8_check and deciding.threshold:
        outputs = servable.signatures_by_name[SIGNATURE](*(int8_check.pairs[name].tolist() for name in INPUTS))
        if rule := moved_threshold(run, answers_of(run, int8_check.pairs)[1], outputs["probabilities"].numpy()):
            servable, manifest["threshold"] = Servable(module, replace(deciding, threshold=rule), *asking), rule
    # A word-vector model refuses a language that it has no vectors for, so of those only known ones are tried.
    templates = [] if run.settings.method.is_lexical else run.task.prompt(run.settings.prompt).templates
    probes = _probes([*dict.fromkeys([source, *templates, *manifest["offsets"]])], run.settings.max_length)
    with creating_folder(path) as folder:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(servable, str(folder), dict(servable.signatures_by_name), options)
        kind = "SavedModel with int8 embeddings" if int8_check else "SavedModel"
        write_description(run, folder, kind, for_saved_model(path.name), manifest)
        write_warm_up(
            folder / EXTRA_ASSETS, [{name: texts[:count] for name, texts in probes.items()} for count in (1, 8)]
        )
        if int8_check:
            record_agreement(run, folder, int8_check)
        else:
            _compare(run, LoadedModel(folder), probes)
    return path


def _probes(languages: Sequence[str], max_length: int) -> Columns:
    """A pair in each language, and then one with no language, an over-long one and a blank one."""
    rows = [(*pair, f"{code.upper()}-x") for code, pair in zip(languages, itertools.cycle(_PAIRS))]
    rows += [
        (*_PAIRS[2], ""),
        ("It rains, " * min(max_length, 512), "It is wet.", languages[-1]),
        (" ", "It is wet.", ""),
    ]
    return {name: list(texts) for name, texts in zip(INPUTS, zip(*rows, strict=True), strict=True)}


def _compare(run: Trained, model: LoadedModel, probes: Columns) -> None:
    expected = answers_of(run, pd.DataFrame(probes))[1]
    difference = np.abs(np.array(model.predict(probes)["probabilities"]) - expected).max()
    tolerance = _CPU_TOLERANCE if start_devices(run.strategy).kind == "cpu" else _ACCELERATOR_TOLERANCE
    if not difference <= tolerance:
        raise InputError(
            f"the SavedModel's probabilities differ from the run's by {difference:.2g}, and {tolerance:g} is allowed, "
            "so it was not kept. Check the installation with `pct doctor`."
        )
