"""The PyTorch code in a model card, which answers as the run does."""

from collections.abc import Mapping
from typing import Any

READ_OUT = "read_out.safetensors"

# Nothing of a task is written into this code: it reads pct.json.
_EXAMPLE = """\
import json
import re
import unicodedata

import torch
MORE_IMPORTS
from transformers import AutoTokenizer, MODEL_CLASS
from transformers.utils import cached_file

name = "."  # this folder, or the model's name on the hub
tokenizer, model = AutoTokenizer.from_pretrained(name), MODEL_CLASS.from_pretrained(name)
with open(cached_file(name, "pct.json"), encoding="utf-8") as file:
    pct = json.load(file)
MORE_FILES


def is_space_or_punctuation(character):
    return character.isspace() or unicodedata.category(character).startswith("P")


def label_logits(premise, hypothesis, language=""):
    language = re.sub("[-_(].*", "", language.lower()).strip()
    language = pct["language_codes"].get(language, language) or pct["source_language"]
    template = pct["templates"].get(language, pct["templates"][pct["source_language"]])
    sentences = {"premise": premise, "hypothesis": hypothesis}
    for role, text in sentences.items():
        if any(token in text for token in tokenizer.all_special_tokens + pct["soft_tokens"]):
            raise ValueError(f"the {role} holds a special token")
        if pct["strip_final_punctuation"]:
            sentences[role] = text.rstrip("".join(filter(is_space_or_punctuation, set(text))))
    soft = iter(pct["soft_tokens"])
    slots = {**sentences, "mask": tokenizer.mask_token, "sep": pct["separator"], "{": "{", "}": "}"}
    text = re.sub(r"{(\\w+)}|([{}])\\2", lambda m: next(soft) if m[1] == "soft" else slots[m[1] or m[2]], template)
    breaks = "|".join(map(re.escape, [tokenizer.sep_token, tokenizer.mask_token, *pct["soft_tokens"]]))
    ids = tokenizer(re.sub(rf"(?<!\\s)\\s+(?={breaks}|$)", "", text), return_tensors="pt").input_ids
    if ids.shape[1] > pct["max_length"]:
        raise ValueError("the pair is too long")
    with torch.no_grad():
        output = model(ids, output_hidden_states=True)
READ_LOGITS
    return logits + torch.tensor(pct["offsets"].get(language, 0.0))


def answer(premise, hypothesis, language=""):
    ranked = dict(zip(pct["labels"], label_logits(premise, hypothesis, language).softmax(0).tolist()))
    if (threshold := pct["threshold"]) and ranked.pop(threshold["label"]) >= threshold["probability"]:
        return threshold["label"]
    return max(ranked, key=ranked.get)


print(answer("Il pleut.", "Il fait beau.", "fr"))
"""
_READ_CLASSES = """\
    slot, logits = 0, output.logits[0]"""
_READ_WORDS = """\
    slot = ids[0].tolist().index(tokenizer.mask_token_id)
    logits = torch.stack([output.logits[0, slot, words].mean() for words in pct["label_ids"]])"""
_FIND_TEXT = """
    marks = [tokenizer.cls_token, tokenizer.sep_token, tokenizer.mask_token, *pct["soft_tokens"]]
    is_text = ~torch.isin(ids[0], torch.tensor(tokenizer.convert_tokens_to_ids(marks)))"""
_ADD_MATCH = """
    match, places = pct["token_match"], torch.arange(ids.shape[1])
    states = output.hidden_states[match["layer"]][0]
    units = torch.nn.functional.normalize(states - states[is_text].mean(0))
    cosines = units[is_text & (places > slot)] @ units[is_text & (places < slot)].T
    score = cosines.amax(1).mean() if cosines.numel() else 0.0
    logits = logits.lerp(score * torch.tensor(match["slopes"]) + torch.tensor(match["intercepts"]), match["share"])"""
_ADD_READ_OUT = """
    is_second = ((ids[0] == tokenizer.sep_token_id) | (ids[0] == tokenizer.mask_token_id)).cumsum(0) > 0
    sides = [is_text & ~is_second, is_text & is_second]
    rare = [read_out["rarity"][ids[0, side]] for side in sides]
    scores = []
    for layer in pct["read_out_layers"]:
        states = output.hidden_states[layer][0]
        centred = states - states[is_text].mean(0)
        units = torch.nn.functional.normalize(centred)
        cosines = units[sides[0]] @ units[sides[1]].T
        scores += [cosines.amax(other) @ rare[1 - other] / rare[1 - other].sum() for other in (0, 1)]
    first, second = (weights @ centred[side] / weights.sum() for side, weights in zip(sides, rare))
    mean_square = torch.cat(rare) @ centred[is_text].square().sum(1) / torch.cat(rare).sum()
    scores.append((first - second).norm() / mean_square.sqrt())
    first, second = (states[side].mean(0) for side in sides)
    last = output.hidden_states[-1][0, slot]
    features = torch.cat([logits, torch.stack(scores), last, first, second, (first - second).abs()])
    logits = read_out["weight"] @ ((features - read_out["centre"]) / read_out["spread"]) + read_out["bias"]"""
_IMPORT_READ_OUT = "from safetensors.torch import load_file\n"
_LOAD_READ_OUT = f'read_out = load_file(cached_file(name, "{READ_OUT}"))\n'


def example_code(manifest: Mapping[str, Any]) -> str:
    has_words, reads_out = bool(manifest["label_ids"]), bool(manifest.get("read_out_layers"))
    added = _ADD_MATCH if manifest["token_match"] else _ADD_READ_OUT if reads_out else ""
    parts = {
        "MODEL_CLASS": "AutoModelForMaskedLM" if has_words else "AutoModelForSequenceClassification",
        "READ_LOGITS": (_READ_WORDS if has_words else _READ_CLASSES) + (added and _FIND_TEXT + added),
        "MORE_IMPORTS\n": _IMPORT_READ_OUT * reads_out,
        "MORE_FILES\n": _LOAD_READ_OUT * reads_out,
    }
    code = _EXAMPLE
    for name, text in parts.items():
        code = code.replace(name, text)
    return code
