"""Writing a transformer's run as a LiteRT folder that stands alone."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pct_tf import demo
from pct_tf.answering.packing import USUAL_WIDTH, lay_out, pack
from pct_tf.errors import import_extra
from pct_tf.export.agreement import Check, record_agreement
from pct_tf.export.dockerfiles import for_litert
from pct_tf.export.folders import LITERT_MODEL
from pct_tf.export.loaded import litert_digests
from pct_tf.export.manifest import describe
from pct_tf.export.stand_alone import describe_asking, write_predict_code
from pct_tf.export.versions import in_float32, transformer_of, write_description
from pct_tf.progress import notice
from pct_tf.run.trained import Trained
from pct_tf.storage import creating_folder

if TYPE_CHECKING:
    from pct_tf.cloze.classifier import ClozeClassifier

# Each costs some seconds of conversion, and spares a short question the work of a wider row.
_WIDTHS = (32, 64, 96, 128, 256)
_ROWS, _TOKENS_A_SLOT = 4, 16
_EXAMPLE_PAIRS = 48


def write_litert(run: Trained, path: Path, check: Check) -> Path:
    import_extra("ai_edge_litert", "litert")
    run = in_float32(run)
    classifier = transformer_of(run)
    from pct_tf.export.litert_graph import convert
    from pct_tf.export.litert_int8 import quantize

    setup, shapes = classifier.setup, row_shapes(run.settings.max_length)
    packing = {"shapes": shapes, "usual_row": _one_row(shapes, min(USUAL_WIDTH, run.settings.max_length))}
    with creating_folder(path) as folder:
        notice("converting for LiteRT, which takes a few minutes for a model of XLM-R base's size.")
        in_float = convert(classifier.model, shapes, folder)
        in_int8 = quantize(in_float, setup.pretrained.config["hidden_size"], *example_rows(classifier, shapes))
        (folder / LITERT_MODEL).write_bytes(in_int8)
        write_predict_code(setup, "litert_predict", folder)
        manifest = describe(run) | describe_asking(setup) | packing | {"sha256": litert_digests(folder)}
        write_description(
            run, folder, "LiteRT int8", for_litert(path.name, setup.pretrained.tokenizer.library), manifest
        )
        record_agreement(run, folder, check)
    return path


def row_shapes(max_length: int) -> list[dict[str, Any]]:
    """The first takes several rows, which threads share better than one. The others take one, narrowest first."""

    def shape(rows: int, width: int) -> dict[str, Any]:
        # A slot costs time even when it is empty, and a row seldom fills its own, so several rows get half as many.
        slots = max(min(width, USUAL_WIDTH) // _TOKENS_A_SLOT, 1) * max(rows // 2, 1)
        return {"name": f"{rows}_by_{width}", "rows": rows, "width": width, "slots": slots}

    widths = [*(width for width in _WIDTHS if width < max_length), max_length]
    return [shape(_ROWS, min(USUAL_WIDTH, max_length)), *(shape(1, width) for width in widths)]


def _one_row(shapes: list[dict[str, Any]], width: int) -> dict[str, Any]:
    return next(shape for shape in shapes if shape["rows"] == 1 and shape["width"] >= width)


def example_rows(
    classifier: "ClozeClassifier", shapes: list[dict[str, Any]]
) -> tuple[str, list[dict[str, np.ndarray]]]:
    """A signature, and rows for it of the demo's pairs. The user's own would leave a trace in the export."""
    from pct_tf.cloze.pipeline import build_questions

    pairs, builder = pd.read_csv(demo.TEST, sep="\t").sample(_EXAMPLE_PAIRS, random_state=0), classifier.builder
    questions = build_questions(classifier.setup, builder, classifier.setup.as_asked(pairs))
    needed = max(questions.lengths.max(), min(USUAL_WIDTH, builder.max_length))
    shape, examples = _one_row(shapes, needed), []
    for row in pack(questions.lengths.tolist(), shape["width"]):
        ids, starts = lay_out([questions[n] for n in row], [range(len(row))], (1, shape["width"]), questions.pad)
        examples.append({"input_ids": ids, "slots": np.resize(starts + questions.slots[row], shape["slots"])})
    return shape["name"], examples
