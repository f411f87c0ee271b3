"""A tiny XLM-R checkpoint and made-up pairs, written from nothing. No TensorFlow."""

import io
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import sentencepiece
from safetensors.numpy import load_file, save_file

from pct_tf.backbone.xlm_roberta import XLM_ROBERTA
from pct_tf.tasks import load_task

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


def write_checkpoint(folder, hidden=16, layers=2, seed=0):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    pairs = make_pairs(100)
    prompts = [prompt for name in ("xnli", "pawsx") for prompt in load_task(name).prompts.values()]
    # The authors' templates differ from the default ones in little but case, and need no pieces of their own.
    prompts.remove(load_task("xnli").prompt("authors"))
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
    )
    (folder / "sentencepiece.bpe.model").write_bytes(model.getvalue())
    config = {
        "architectures": ["XLMRobertaForMaskedLM"],
        "model_type": "xlm-roberta",
        "vocab_size": sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).get_piece_size() + 2,
        "hidden_size": hidden,
        "intermediate_size": 2 * hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "max_position_embeddings": 514,
        "type_vocab_size": 1,
        "layer_norm_eps": 1e-5,
        "bos_token_id": 0,
        "pad_token_id": 1,
        "eos_token_id": 2,
    }
    (folder / "config.json").write_text(json.dumps(config))
    generator = np.random.default_rng(seed)
    tensors = {
        name: (generator.normal(0, 0.2, shape) + (len(shape) == 1 and name.endswith("weight"))).astype(np.float32)
        for name, shape in XLM_ROBERTA.tensor_shapes(config).items()
    }
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def run_weights(run_folder):
    return load_file(Path(run_folder, "model", "model.safetensors"))


def largest_difference(first_run, second_run):
    first, second = run_weights(first_run), run_weights(second_run)
    assert first.keys() == second.keys()
    return max(np.abs(first[name] - second[name]).max() for name in first)
