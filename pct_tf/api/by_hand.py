"""The pieces for people who look at questions, or call `compile` and `fit` themselves."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pct_tf.backbone.pretrained import load_tokenizer
from pct_tf.cloze.sampling import own_templates
from pct_tf.cloze.setup import make_setup
from pct_tf.devices.layout import Layout
from pct_tf.devices.strategy import load_tensorflow_for_any_strategy
from pct_tf.models.batching import BatchPlan
from pct_tf.pairs import ReadOptions, reader
from pct_tf.progress import notice
from pct_tf.settings.settings import DEFAULT_MODEL, Execution, Settings
from pct_tf.tasks import TaskSource, load_task, normalize_language

if TYPE_CHECKING:
    import tensorflow as tf


def read_pairs(source: Any, task: TaskSource, *, read_options: ReadOptions | None = None) -> pd.DataFrame:
    """The usable pairs of a path, DataFrame, list of dicts or Hugging Face dataset, with labels by name."""
    checked = load_task(task)
    pairs = reader.read_pairs(source, checked, read_options or ReadOptions())
    return pairs.assign(label=np.array(checked.labels)[pairs["label"]])


def make_dataset(
    pairs: Any,
    task: TaskSource = "xnli",
    *,
    model: str | Path = DEFAULT_MODEL,
    batch_size: int = 32,
    max_length: int = 128,
    seed: int = 1,
    parts: int = 1,
    fixed_shapes: bool = False,
) -> "tf.data.Dataset":
    """One epoch of each pair's original and augmented question, for `PCTModel.fit`.

    Batches are cut once, and come in a new order each time. Each is split into `parts`: make that the number of
    replicas, or a multiple of it to accumulate gradients. A TPU and `jit_compile` need `fixed_shapes`.
    """
    checked = load_task(task)
    settings = Settings(model=str(model), batch_size=batch_size, max_length=max_length, seed=seed)
    layout = Layout(accumulation=Execution(accumulation=parts).accumulation, fixed_shapes=fixed_shapes)
    setup, table = make_setup(checked, settings, model), reader.read_pairs(pairs, checked)
    load_tensorflow_for_any_strategy()
    from pct_tf.cloze.classifier import paired_questions, question_builder

    plan = BatchPlan(len(table), batch_size, 1, seed)
    return paired_questions(setup, question_builder(setup), table, plan, layout).epoch_dataset()


def prompt(
    task: TaskSource,
    language: str,
    premise: str,
    hypothesis: str,
    *,
    model: str | Path = DEFAULT_MODEL,
    max_length: int = 128,
    name: str = "default",
) -> dict[str, Any]:
    """A pair's question under the task's prompt `name`: `text`, `tokens`, `input_ids`, `mask_position`."""
    checked = load_task(task)
    language = normalize_language(language) or checked.source_language
    chosen, tokenizer = checked.prompt(name), load_tokenizer(model)
    if language not in chosen.templates:
        notice(f"the task has no template for {language}, so the {checked.source_language} template was used.")
    load_tensorflow_for_any_strategy()
    from pct_tf.cloze.questions import QuestionBuilder

    builder = QuestionBuilder(tokenizer, chosen.templates, max_length, chosen.strip_final_punctuation)
    template = own_templates(pd.Series([language]), builder.languages, checked.source_language)
    question = builder.build_all(np.array([premise], object), np.array([hypothesis], object), template)
    ids = question[0].tolist()
    if question.was_cut[0]:
        notice(f"the pair was cut to fit {max_length} tokens; the prompt is whole.")
    as_given = not question.was_cut[0] and not chosen.strip_final_punctuation
    filled = chosen.templates[builder.languages[template[0]]].fill(premise, hypothesis)
    return {
        "text": filled if as_given else tokenizer.decode(ids),
        "tokens": [tokenizer.piece(token) for token in ids],
        "input_ids": ids,
        "mask_position": int(question.slots[0]),
    }
