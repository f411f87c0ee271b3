"""Made-up pairs and a tiny model, so that a device can be tried with nothing downloaded. No TensorFlow."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import sentencepiece
from safetensors.numpy import save_file

from pct_tf.backbone.pretrained import ARCHITECTURES, CONFIG, WEIGHTS
from pct_tf.backbone.xlm_roberta import VOCABULARY
from pct_tf.pairs.table import make_table
from pct_tf.tasks import Task

# The mean and the standard deviation of a training premise's and hypothesis's length, in XLM-R's tokens.
_LENGTHS = {"xnli": ((29, 19), (15, 6)), "pawsx": ((30, 8), (30, 8))}


def made_up_pairs(task: Task, count: int) -> pd.DataFrame:
    generator, texts = np.random.default_rng(0), []
    for mean, deviation in _LENGTHS[task.benchmark or "xnli"]:
        lengths = generator.gamma((mean / deviation) ** 2, deviation**2 / mean, count)
        texts.append([" ".join("a" * max(round(length), 1)) for length in lengths])
    languages, labels = [task.source_language] * count, np.arange(count) % len(task.labels)
    return make_table(
        premise=texts[0],
        hypothesis=texts[1],
        label=labels,
        language=languages,
        premise_language=languages,
        pair_id=[""] * count,
    )


def write_tiny_model(folder: Path, task: Task, pairs: pd.DataFrame) -> None:
    tokenizer, kind = io.BytesIO(), "xlm-roberta"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*pairs["premise"], *pairs["hypothesis"], *map(str, task.prompt().templates.values())]),
        model_writer=tokenizer,
        vocab_size=400,
        hard_vocab_limit=False,
        user_defined_symbols=[words[0].text for words in task.prompt().words],
        num_threads=1,
        minloglevel=2,
    )
    (folder / VOCABULARY.file).write_bytes(tokenizer.getvalue())
    config = {"model_type": kind, "vocab_size": 402, "max_position_embeddings": 130, "type_vocab_size": 1}
    config |= {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    (folder / CONFIG).write_text(json.dumps(config))
    generator = np.random.default_rng(0)
    # A layer norm's scale starts near 1, and all else near 0.
    weights = {
        name: generator.normal(len(shape) == 1 and name.endswith("weight"), 0.1, shape).astype(np.float32)
        for name, shape in ARCHITECTURES[kind].tensor_shapes(config).items()
    }
    save_file(weights, folder / WEIGHTS)
