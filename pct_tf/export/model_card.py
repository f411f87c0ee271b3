"""The README of a Hugging Face export. No TensorFlow."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pct_tf.analysis.results import Result
from pct_tf.settings.method import Method

# Nothing of a task is written into this code: it reads pct.json.
_EXAMPLE = """\
import json
import re
import unicodedata

import torch
from transformers import AutoTokenizer, MODEL_CLASS
from transformers.utils import cached_file

name = "."  # this folder, or the model's name on the hub
tokenizer, model = AutoTokenizer.from_pretrained(name), MODEL_CLASS.from_pretrained(name)
with open(cached_file(name, "pct.json"), encoding="utf-8") as file:
    pct = json.load(file)


def is_space_or_punctuation(character):
    return character.isspace() or unicodedata.category(character).startswith("P")


def label_logits(premise, hypothesis, language=""):
    language = re.sub(" *[-_(].*", "", language.strip().lower())
    language = pct["language_codes"].get(language, language) or pct["source_language"]
    template = pct["templates"].get(language, pct["templates"][pct["source_language"]])
    sentences = {"premise": premise, "hypothesis": hypothesis}
    for role, text in sentences.items():
        if any(token in text for token in tokenizer.all_special_tokens + pct["soft_tokens"]):
            raise ValueError(f"the {role} holds a special token")
        while pct["strip_final_punctuation"] and text and is_space_or_punctuation(text[-1]):
            sentences[role] = text = text[:-1]
    soft = iter(pct["soft_tokens"])
    slots = {**sentences, "mask": "<mask>", "sep": "</s></s>", "{": "{", "}": "}"}
    text = re.sub(r"{(\\w+)}|([{}])\\2", lambda m: next(soft) if m[1] == "soft" else slots[m[1] or m[2]], template)
    ids = tokenizer(re.sub(r"\\s+(?=</s>|<mask>|$)", "", text), return_tensors="pt").input_ids
    if ids.shape[1] > pct["max_length"]:
        raise ValueError("the pair is too long")
    with torch.no_grad():
        output = model(ids, output_hidden_states=True)
READ_LOGITS
    return logits + torch.tensor(pct["offsets"].get(language, 0.0))


print(dict(zip(pct["labels"], label_logits("Il pleut.", "Il fait beau.", "fr").softmax(0).tolist())))
"""
_READ_CLASSES = """\
    logits = output.logits[0]"""
_READ_WORDS = """\
    mask = ids[0].tolist().index(tokenizer.mask_token_id)
    logits = torch.stack([output.logits[0, mask, words].mean() for words in pct["label_ids"]])"""
_ADD_MATCH = """
    match, places = pct["token_match"], torch.arange(ids.shape[1])
    is_text = (ids[0] > tokenizer.eos_token_id) & (ids[0] < tokenizer.mask_token_id)
    states = output.hidden_states[match["layer"]][0]
    units = torch.nn.functional.normalize(states - states[is_text].mean(0))
    cosines = units[is_text & (places > mask)] @ units[is_text & (places < mask)].T
    score = cosines.amax(1).mean() if cosines.numel() else 0.0
    logits = logits.lerp(score * torch.tensor(match["slopes"]) + torch.tensor(match["intercepts"]), match["share"])"""


def model_card(manifest: dict[str, Any], method: Method, base_model: str, results: Sequence[Result]) -> str:
    """Each word that comes from a task or a file is set as code, so that none is read as Markdown or HTML."""
    is_classifier = not method.has_mask
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w.-]+)?", base_model) and not Path(base_model).exists()
    header = [
        "library_name: transformers",
        f"pipeline_tag: {'text-classification' if is_classifier else 'fill-mask'}",
        f"tags: [pct-tf, {json.dumps(method.name)}]",
        *([f"base_model: {base_model.partition('@')[0]}"] if on_hub else []),
    ]
    model_class = "AutoModelForSequenceClassification" if is_classifier else "AutoModelForMaskedLM"
    read = _READ_CLASSES if is_classifier else _READ_WORDS + (_ADD_MATCH if manifest["token_match"] else "")
    words = zip(manifest["labels"], manifest["label_words"], manifest["label_ids"], strict=False)
    offsets = [(_code(code), *(f"{x:+.3f}" for x in row)) for code, row in manifest["offsets"].items()]
    sections = [
        "\n".join(["---", *header, "---"]),
        f"# Sentence-pair model for {_code(manifest['task'])}",
        f"{_code(base_model if on_hub else Path(base_model).name)}, trained by pct-tf with "
        f"{method.description}. The labels are {', '.join(map(_code, manifest['labels']))}.",
        "## Use",
        f"```python\n{_EXAMPLE.replace('MODEL_CLASS', model_class).replace('READ_LOGITS', read)}```",
        f"This code refuses a pair of more than {manifest['max_length']} tokens, and text that holds a special token "
        "such as `<mask>`. `pct predict` and the SavedModel cut the first, and read the second as ordinary text.",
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
    if offsets:
        sections += [
            "## Calibration",
            "These are added to the label logits. They are in `pct.json`, and not in the weights.",
            _table(["language", *map(_code, manifest["labels"])], offsets),
        ]
    scores = [section for result in results for section in _scores(result)]
    return "\n\n".join([*sections, "## Scores", *(scores or ["The run had not been evaluated."])]) + "\n"


def _scores(result: Result) -> list[str]:
    test, groups = result["test"], result["languages"]
    shown = ("source", "split", "scenario", "sample", "templates", "answers", "calibrated")
    rows = [(_code(group), f"{each['n']:,}", f"{100 * each['accuracy']:.1f}") for group, each in groups.items()]
    return [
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
