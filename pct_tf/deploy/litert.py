"""Writing a transformer's run as a LiteRT folder that stands alone."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pct_tf.backbone.packing import USUAL_WIDTH, lay_out, pack
from pct_tf.data import demo
from pct_tf.deploy.agreement import Check, record_agreement
from pct_tf.deploy.dockerfiles import for_litert
from pct_tf.deploy.exporting import clause_weights, in_float32, transformer_of, write_description
from pct_tf.deploy.folders import LITERT_MODEL
from pct_tf.deploy.loaded import litert_digests
from pct_tf.deploy.manifest import describe
from pct_tf.deploy.stand_alone import describe_preprocessor, write_predict_code, write_server
from pct_tf.deploy.word_table import WordTable, write_words
from pct_tf.errors import import_extra
from pct_tf.progress import notice
from pct_tf.runs.trained import Trained
from pct_tf.storage import creating_folder
from pct_tf.training.runtime import release_freed_memory, returning_large_blocks

if TYPE_CHECKING:
    from pct_tf.runs.transformer_classifier import TransformerClassifier

# Each costs some seconds of conversion, and spares a short question the work of a wider row.
_WIDTHS = (32, 64, 128, 256)
_ROWS, _TOKENS_A_SLOT = 4, 16
_EXAMPLE_PAIRS, _COMMON_TOKENS = 48, 1024


def write_litert(run: Trained, path: Path, check: Check) -> Path:
    """Each step gives back its memory before the next, so that the weights are not held several times over."""
    import_extra("ai_edge_litert", "litert")
    run = in_float32(run)
    setup, shapes = transformer_of(run).setup, row_shapes(run.settings.max_length)
    from pct_tf.deploy.litert_graph import convert, save_graph
    from pct_tf.deploy.litert_int8 import quantize

    packing: dict[str, Any] = {
        "shapes": shapes,
        "usual_row": _one_row(shapes, min(USUAL_WIDTH, run.settings.max_length)),
    }
    if setup.preprocessor.search:
        packing["states_of_a_row"] = shapes[0] | {"rows": 1}
    with creating_folder(path) as folder:
        notice("converting for LiteRT, which takes a minute or two for a model of XLM-R base's size.")
        write_predict_code(setup, "litert_predict", folder, clause_weights(run))
        _write_words(transformer_of(run), folder)
        examples = example_rows(transformer_of(run), shapes, WordTable(folder))
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            signatures = save_graph(transformer_of(run).model, shapes, setup.preprocessor.search is not None, scratch)
            run.unload()
            with returning_large_blocks(2**20):
                in_float = convert(scratch, signatures)
        release_freed_memory()
        (folder / LITERT_MODEL).write_bytes(quantize(in_float, setup.pretrained.config["hidden_size"], *examples))
        del in_float
        release_freed_memory()
        write_server(folder)
        preprocessor = describe_preprocessor(setup, run.template_languages())
        manifest = describe(run) | preprocessor | packing | {"sha256": litert_digests(folder)}
        dockerfile = for_litert(path.name, setup.pretrained.tokenizer.library)
        write_description(run, folder, "LiteRT int8", dockerfile, manifest)
        record_agreement(run, folder, check)
    return path


def _write_words(classifier: "TransformerClassifier", folder: Path) -> None:
    table, setup = np.asarray(classifier.model.stock_encoder.word_embeddings.read_value()), classifier.setup
    templates = [
        token for each in setup.preprocessor.templates.values() for part in each for token in part.get("ids", ())
    ]
    common = np.argsort(setup.pretrained.tokenizer.surprisals(len(table)), kind="stable")[:_COMMON_TOKENS]
    write_words(table, [*common, *(token for token in templates if token >= 0)], folder)


def row_shapes(max_length: int) -> list[dict[str, Any]]:
    """The first takes several rows, which threads share better than one. The others take one, narrowest first."""

    def shape(rows: int, width: int) -> dict[str, Any]:
        # A slot costs time even when it is empty, and a row seldom fills its own, so several rows get half as many.
        slots = max(min(width, USUAL_WIDTH) // _TOKENS_A_SLOT, 1) * max(rows // 2, 1)
        slots = 1 if width >= 2 * USUAL_WIDTH else slots  # such a row holds one long question
        return {"name": f"{rows}_by_{width}", "rows": rows, "width": width, "slots": slots}

    widths = [*(width for width in _WIDTHS if width < max_length), max_length]
    return [shape(_ROWS, min(USUAL_WIDTH, max_length)), *(shape(1, width) for width in widths)]


def _one_row(shapes: list[dict[str, Any]], width: int) -> dict[str, Any]:
    return next(shape for shape in shapes if shape["rows"] == 1 and shape["width"] >= width)


def example_rows(
    classifier: "TransformerClassifier", shapes: list[dict[str, Any]], words: WordTable
) -> tuple[str, list[dict[str, np.ndarray]]]:
    """A signature, and rows for it of the demo's pairs. The user's own would leave a trace in the export."""
    from pct_tf.pct.pipeline import build_questions

    pairs, builder = pd.read_csv(demo.TEST, sep="\t").sample(_EXAMPLE_PAIRS, random_state=0), classifier.builder
    questions = build_questions(classifier.setup, builder, classifier.setup.as_asked(pairs))
    needed = max(questions.lengths.max(), min(USUAL_WIDTH, builder.max_length))
    shape, examples = _one_row(shapes, needed), []
    for row in pack(questions.lengths.tolist(), shape["width"]):
        ids, starts = lay_out([questions[n] for n in row], [range(len(row))], (1, shape["width"]), questions.pad)
        slots = np.resize(starts + questions.mask_positions[row], shape["slots"])
        examples.append({"input_ids": ids, "embedded": words.rows(np.maximum(ids[0], 0))[None], "slots": slots})
    return shape["name"], examples
