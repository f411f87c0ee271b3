"""The README of a Hugging Face export. No TensorFlow."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pct_tf.own_task.read_out_setup import READ_OUT
from pct_tf.report.origins import leak_warning
from pct_tf.report.result_types import Result
from pct_tf.tasks.method import Method

_EXAMPLE = """\
from predict import Model

model = Model(".")
print(model.predict([("Il pleut.", "Il fait beau.", "fr")]))
"""


def needs_own_pipeline(manifest: dict[str, Any]) -> bool:
    """Whether the weights alone would answer a short pair otherwise than the run."""
    return any(manifest.get(key) for key in ("label_ids", "read_out_layers", "offsets", "threshold"))


def model_card(
    manifest: dict[str, Any],
    method: Method,
    base_model: str,
    results: Sequence[Result],
    origin: dict[str, Any] | None = None,
) -> str:
    """Each word that comes from a task or a file is set as code, so that none is read as Markdown or HTML."""
    is_classifier = not manifest["label_ids"]
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w.-]+)?", base_model)
    header = [
        "library_name: transformers",
        f"pipeline_tag: {'text-classification' if is_classifier else 'fill-mask'}",
        f"tags: [pct-tf, {json.dumps(method.name)}]",
        *([f"base_model: {base_model.partition('@')[0]}"] if on_hub else []),
    ]
    words = zip(
        manifest.get("answers", manifest["labels"]), manifest["label_words"], manifest["label_ids"], strict=False
    )
    made = (
        "imported by pct-tf, and not trained further"
        if origin and origin["imported"]
        else f"trained by pct-tf with {method.description}"
    )
    offsets = [(_code(code), *(f"{x:+.3f}" for x in row)) for code, row in manifest["offsets"].items()]
    searches = manifest.get("asking", {}).get("search")
    long_pair = (
        "searched, and its answer has the `passages` that were read" if searches else "cut, and its answer says so"
    )
    sections = [
        "\n".join(["---", *header, "---"]),
        f"# Sentence-pair model for {_code(manifest['task'])}",
        f"{_code(base_model if on_hub else Path(base_model).name)}, {made}. "
        f"The labels are {', '.join(map(_code, manifest['labels']))}.",
        "## Use",
        "In this folder, or its copy from `hf download`, with `torch`, `transformers` and `sentencepiece` installed:",
        f"```python\n{_EXAMPLE}```",
        f"A pair of more than {manifest['max_length']} tokens is {long_pair}. "
        f'`pipeline("text-classification", "."{", trust_remote_code=True" * needs_own_pipeline(manifest)})` takes '
        'pairs as `{"text": ..., "text_pair": ...}`'
        + ("." if needs_own_pipeline(manifest) else ", if they are no longer."),
        "## Templates",
        _table(["language", "template"], [map(_code, item) for item in manifest["templates"].items()]),
        f"Any other language is asked in the template of {_code(manifest['source_language'])}.",
    ]
    if not is_classifier:
        rows = [(_code(label), ", ".join(map(_code, own)), ", ".join(map(str, ids))) for label, own, ids in words]
        sections += ["## Label words", _table(["label", "pieces", "ids"], rows)]
    if manifest["token_match"]:
        sections += [
            "## Token match",
            "The label logits also weigh how well the tokens after the mask match those before it. The code above "
            "does that with values from `pct.json`; the mask's logits alone give other answers.",
        ]
    if method.reads_out:
        sections += [
            "## Read-out",
            f"**The model alone answers {', '.join(map(_code, manifest['answers']))}.** This task's labels come from "
            f"the linear layer in `{READ_OUT}`, which the code above adds.",
        ]
    if threshold := manifest.get("threshold"):
        sections += [
            "## Threshold",
            f"{_code(threshold['label'])} is the answer just when its probability is {threshold['probability']:.4g} or "
            "more. That is in `pct.json`, and not in the weights.",
        ]
    if offsets:
        sections += [
            "## Calibration",
            "These are added to the label logits, and `answer_offsets` as well to choose the label. Both are in "
            "`pct.json`, and not in the weights.",
            _table(["language", *map(_code, manifest["labels"])], offsets),
        ]
    scores = [section for result in results for section in _scores(result)]
    return (
        "\n\n".join([*sections, "## Scores", *(scores or ["The run had not been evaluated as it answers now."])]) + "\n"
    )


def _scores(result: Result) -> list[str]:
    test, groups = dict(result["test"]), result["languages"]
    if test["source"] == "file":
        del test["split"]  # that is the file's name
    shown = ("source", "split", "scenario", "sample", "templates", "answers", "calibrated", "threshold")
    rows = [(_code(group), f"{each['n']:,}", f"{100 * each['accuracy']:.1f}") for group, each in groups.items()]
    leak = leak_warning(result["run"].get("origin"), test)
    return [
        *(
            ["The model that this began as was trained on these pairs, so this score says nothing of new ones."]
            if leak
            else []
        ),
        ", ".join(f"{key}: {_code(str(test[key]))}" for key in shown if test.get(key) is not None),
        _table(["language", "pairs", "accuracy, %"], [*rows, ("average", "", f"{100 * result['average']:.1f}")]),
    ]


def _table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _code(text: str) -> str:
    """A code span on one line, with a fence longer than any run of backticks in it."""
    text = re.sub(r"[\x00-\x1f\x85\u2028\u2029]", lambda found: ascii(found[0])[1:-1], text)
    longest = max(map(len, re.findall("`+", text)), default=0)
    return f"{'`' * (longest + 1)} {text} {'`' * (longest + 1)}" if longest else f"`{text}`"
