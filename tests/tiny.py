"""Tiny checkpoints and made-up pairs, written from nothing. No TensorFlow."""

import io
import itertools
import json
import string
from pathlib import Path

import numpy as np
import pandas as pd
import sentencepiece
from safetensors.numpy import load_file, save_file

from pct_tf.backbone.architectures import ARCHITECTURES, DEBERTA_PIECES, XLM_ROBERTA_PIECES
from pct_tf.backbone.pretrained import classifier_config
from pct_tf.tasks.task_file import load_task

START, PAD, END = 0, 1, 2
SUBJECTS = ["man", "woman", "child", "dog", "cook", "pilot", "nurse", "judge"]
ACTIONS = ["sings", "runs", "sleeps", "reads", "swims", "waits"]
CUES = ["surely", "perhaps", "never"]


def make_pairs(count, labels=3, language="en", start=0):
    """Pairs whose label is given away by one word of the hypothesis, of varied lengths."""
    rows = []
    for number, (subject, action) in zip(range(start + count), itertools.cycle(itertools.product(SUBJECTS, ACTIONS))):
        label = number % labels
        premise = f"The {subject} {action}" + " and waits" * (number % 5) + f" at {number}."
        rows.append((premise, f"The {subject} {CUES[label]} {action}.", label, language, language, str(number)))
    columns = ["premise", "hypothesis", "label", "language", "premise_language", "pair_id"]
    return pd.DataFrame(rows[start:], columns=columns)


def labelled(pairs, task="xnli"):
    """As a user would hold them: label names, and no column of ours."""
    names = np.array(load_task(task).labels)
    return pairs[["premise", "hypothesis", "language"]].assign(label=names[pairs["label"]])


def write_benchmarks(folder, train=24, test=12):
    """XNLI and PAWS-X in the hub's layout, and a 16-shot split."""
    for name, subfolder in (("xnli", "xnli"), ("pawsx", "paws-x")):
        task = load_task(name)
        for language in task.prompt().templates:
            for split, count, start in (("train", train, 0), ("validation", test, 100), ("test", test, 200)):
                pairs = make_pairs(count, len(task.labels), start=start)
                pairs["premise"] += "" if language == "en" else f" {language}"
                table = pairs[["premise", "hypothesis", "label"]]
                if name == "pawsx":
                    table = table.set_axis(["sentence1", "sentence2", "label"], axis=1).assign(id=range(count))
                path = Path(folder, subfolder, language, f"{split}-00000-of-00001.parquet")
                path.parent.mkdir(parents=True, exist_ok=True)
                table.to_parquet(path)
    for split, start in (("train", 0), ("dev", 300)):
        path = Path(folder, "xnli-fewshot", split, "en", f"{split}_split,16.jsonl")
        path.parent.mkdir(parents=True)
        rows = labelled(make_pairs(48, start=start)).set_axis(["sentence1", "sentence2", "lang", "gold"], axis=1)
        rows.to_json(path, orient="records", lines=True)
    return Path(folder)


_CONFIGS = {
    "xlm-roberta": {
        "max_position_embeddings": 514,
        "type_vocab_size": 1,
        "layer_norm_eps": 1e-5,
        "bos_token_id": 0,
        "pad_token_id": 1,
        "eos_token_id": 2,
    },
    "bert": {"max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12},
    # With so few buckets, a short pair reaches the logarithmic ones.
    "deberta-v2": {
        "max_position_embeddings": 512,
        "type_vocab_size": 0,
        "layer_norm_eps": 1e-7,
        "pad_token_id": 0,
        "relative_attention": True,
        "position_buckets": 16,
        "share_att_key": True,
        "pos_att_type": ["p2c", "c2p"],
        "norm_rel_ebd": "layer_norm",
        "position_biased_input": False,
    },
}
_DEBERTA_PIECES = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
_DEBERTA_PIECES |= {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
ADDED_TOKENS = ("<SKU>", "dogcook")
NLI_LABELS = ("contradiction", "entailment", "neutral")


def write_checkpoint(folder, hidden=16, layers=2, seed=0, kind="xlm-roberta", labels=None, spare_ids=0):
    """A masked LM or, with `labels`, a sequence classifier."""
    folder, architecture = Path(folder), ARCHITECTURES[kind]
    folder.mkdir(parents=True, exist_ok=True)
    size = _write_word_pieces(folder) if kind == "bert" else _write_sentence_pieces(folder, kind)
    config = {
        "architectures": [f"{architecture.class_prefix}ForMaskedLM"],
        "model_type": kind,
        "vocab_size": size + spare_ids,
        "hidden_size": hidden,
        "intermediate_size": 2 * hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        **_CONFIGS[kind],
    }
    shapes = architecture.tensor_shapes(config)
    if labels:
        config = classifier_config(config, labels)
        shapes = {name: shape for name, shape in shapes.items() if name.startswith(architecture.encoder_prefix)}
        for layer, units in zip(architecture.classifier_layers, (hidden, len(labels)), strict=True):
            shapes |= {f"{layer}.weight": (units, hidden), f"{layer}.bias": (units,)}
    (folder / "config.json").write_text(json.dumps(config))
    generator = np.random.default_rng(seed)
    tensors = {
        name: (generator.normal(0, 0.2, shape) + (len(shape) == 1 and name.endswith("weight"))).astype(np.float32)
        for name, shape in shapes.items()
    }
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def add_tokens(folder):
    """Give ADDED_TOKENS the last ids of a checkpoint that has two to spare."""
    first = json.loads((folder / "config.json").read_text())["vocab_size"] - len(ADDED_TOKENS)
    (folder / "added_tokens.json").write_text(json.dumps({text: first + n for n, text in enumerate(ADDED_TOKENS)}))
    return folder


def _write_word_pieces(folder):
    """Like mBERT's, the vocabulary is cased, and has `Yes` and `Maybe` but neither in lower case."""
    templates = "".join(str(t) for prompt in load_task("xnli").prompts.values() for t in prompt.templates.values())
    letters = sorted(set(templates + string.ascii_letters + string.digits + string.punctuation + "σςéİ") - {" "})
    words = ["The", "and", "at", "Yes", "Maybe", "may", "No", "no", "right", "wrong", *SUBJECTS, *ACTIONS, *CUES]
    pieces = ["[PAD]", "[UNK]", "[unused]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{x}" for x in letters), *words]
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n", "utf-8")
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return len(pieces)


def _write_sentence_pieces(folder, kind):
    vocabulary = DEBERTA_PIECES if kind == "deberta-v2" else XLM_ROBERTA_PIECES
    model = _sentencepiece_model(**(_DEBERTA_PIECES if kind == "deberta-v2" else {}))
    (folder / vocabulary.file).write_bytes(model)
    return len(sentencepiece.SentencePieceProcessor(model_proto=model)) + vocabulary.piece_offset + 1


def _sentencepiece_model(**options):
    pairs = make_pairs(100)
    prompts = [prompt for name in ("xnli", "pawsx") for prompt in load_task(name).prompts.values()]
    # These differ from the others in little but case and order, and need no pieces of their own.
    for name in ("authors", "answer"):
        prompts.remove(load_task("xnli").prompt(name))
    words = [part for prompt in prompts for t in prompt.templates.values() for part in t.items if isinstance(part, str)]
    pieces = [w.text if w.exact else f"▁{w.text}" for prompt in prompts for own in prompt.words for w in own]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*pairs["premise"], *pairs["hypothesis"], *words * 3, "<mask> </s> {x} qz"]),
        model_writer=model,
        vocab_size=450,
        hard_vocab_limit=False,
        character_coverage=1.0,
        user_defined_symbols=list(dict.fromkeys(pieces)),
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def run_weights(run_folder):
    return load_file(Path(run_folder, "model", "model.safetensors"))


def largest_difference(first_run, second_run):
    first, second = run_weights(first_run), run_weights(second_run)
    assert first.keys() == second.keys()
    return max(np.abs(first[name] - second[name]).max() for name in first)
