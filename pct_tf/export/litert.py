"""Writing a transformer's run as a LiteRT folder that stands alone."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pct_tf.cloze.packing import USUAL_WIDTH
from pct_tf.cloze.segments import FIXED, PREMISE, TEXT, Segment, template_segments
from pct_tf.errors import import_extra
from pct_tf.export.agreement import Check, record_agreement
from pct_tf.export.dockerfiles import for_litert
from pct_tf.export.folders import LITERT_MODEL, LITERT_PIECES
from pct_tf.export.loaded import litert_digests
from pct_tf.export.versions import in_float32, transformer_of, write_description
from pct_tf.progress import notice
from pct_tf.run.trained import Trained
from pct_tf.storage import creating_folder
from pct_tf.tasks.languages import language_codes

if TYPE_CHECKING:
    from pct_tf.cloze.setup import ClozeSetup

# Each costs some seconds of conversion, and spares a short question the work of a wider row.
_WIDTHS = (32, 64, 96, 128, 192, 256, 384)
_TOKENS_A_SLOT = 16


def write_litert(run: Trained, path: Path, check: Check) -> Path:
    import_extra("ai_edge_litert", "litert")
    run = in_float32(run)
    classifier = transformer_of(run)
    from pct_tf.export.litert_graph import convert, quantize

    pretrained, questions = classifier.setup.pretrained, describe_questions(classifier.setup)
    with creating_folder(path) as folder:
        notice("converting for LiteRT, which takes a few minutes for a model of XLM-R base's size.")
        in_float = convert(classifier.model, questions["shapes"], folder)
        (folder / LITERT_MODEL).write_bytes(quantize(in_float, pretrained.config["hidden_size"]))
        (folder / LITERT_PIECES).write_bytes(pretrained.tokenizer.model)
        shutil.copyfile(Path(__file__).with_name("litert_example.py"), folder / "predict.py")
        write_description(run, folder, "LiteRT int8", for_litert(path.name), sha256=litert_digests(folder), **questions)
        record_agreement(run, folder, check)
    return path


def row_shapes(max_length: int) -> list[dict[str, Any]]:
    widths = [*(width for width in _WIDTHS if width < max_length), max_length]
    return [
        {"name": f"width_{width}", "width": width, "slots": max(min(width, USUAL_WIDTH) // _TOKENS_A_SLOT, 1)}
        for width in widths
    ]


def describe_questions(setup: "ClozeSetup") -> dict[str, Any]:
    """The keys of pct.json from which litert_example.py builds a question."""
    tokenizer, source, limit = setup.pretrained.tokenizer, setup.task.source_language, setup.settings.max_length
    languages = [source] if setup.settings.templates == "source" else setup.prompt.templates
    added = dict(enumerate(tokenizer.added_ids, tokenizer.piece_count))
    return {
        "shapes": row_shapes(limit),
        "usual_width": min(USUAL_WIDTH, limit),
        "tokens": {
            "pad": tokenizer.special.pad,
            "mask": tokenizer.mask,
            "offset": tokenizer.piece_offset,
            "other_ids": {tokenizer.unknown_piece: tokenizer.special.unknown, **added},
            "rewrites": tokenizer.rewrites,
        },
        "strip_final_punctuation": setup.prompt.strip_final_punctuation,
        "templates": {
            code: [_segment(each) for each in template_segments(tokenizer, setup.prompt.templates[code])]
            for code in languages
        },
        "language_codes": language_codes(),
    }


def _segment(segment: Segment) -> dict[str, Any]:
    if segment.kind == FIXED:
        return {"ids": segment.ids}
    if segment.kind == TEXT:
        return {"text": segment.text, "ids": segment.ids}
    return {"sentence": segment.kind - PREMISE}
