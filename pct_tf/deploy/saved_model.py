"""Writing a run as a SavedModel. In float32, it is kept only if its predictions match the run's."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.deploy.agreement import Check, answers_of, moved_threshold, record_agreement
from pct_tf.deploy.dockerfiles import for_saved_model
from pct_tf.deploy.exporting import clause_weights, in_float32, transformer_of, write_description
from pct_tf.deploy.folders import EXTRA_ASSETS
from pct_tf.deploy.loaded import LoadedModel
from pct_tf.deploy.manifest import describe
from pct_tf.deploy.signature_names import ANSWERS, INPUTS, SIGNATURE, TWO_LANGUAGES, WHOLE_PAIRS, Columns
from pct_tf.errors import InputError
from pct_tf.runs.trained import Trained
from pct_tf.storage import creating_folder
from pct_tf.training.strategy import start_devices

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
    classifier: Any = transformer_of(run) if int8_check else run.predictor().classifier
    import tensorflow as tf

    from pct_tf.deploy.signature import Servable, write_warm_up
    from pct_tf.deploy.transformer_graph import TransformerTextModule

    is_lexical, source = run.settings.method.is_lexical, run.task.source_language
    if is_lexical:
        module, signatures = classifier.text_module(), [TWO_LANGUAGES]
    else:
        module = TransformerTextModule(classifier, bool(int8_check), clause_weights(run))
        signatures = [ANSWERS, WHOLE_PAIRS] if classifier.setup.preprocessor.search else []
    postprocessor, languages = run.postprocessor(), (run.template_languages(), signatures)
    servable = Servable(module, postprocessor, *languages)
    if int8_check and postprocessor.threshold:
        outputs = servable.signatures_by_name[SIGNATURE](*(int8_check.pairs[name].tolist() for name in INPUTS))
        if rule := moved_threshold(run, answers_of(run, int8_check.pairs)[1], outputs["probabilities"].numpy()):
            servable, manifest["threshold"] = Servable(module, replace(postprocessor, threshold=rule), *languages), rule
    # A word-vector model refuses a language that it has no vectors for, so of those only known ones are tried.
    templates = [] if is_lexical else run.task.prompt(run.settings.prompt).templates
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
