"""The pieces for people who look at questions, or call `compile` and `fit` themselves."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pct_tf.backbone.pretrained import Pretrained, load_tokenizer
from pct_tf.data import reader
from pct_tf.data.options import ReadOptions
from pct_tf.data.table import NO_LABEL, pair_keys
from pct_tf.errors import InputError
from pct_tf.pct.questions import TransformerSetup, make_preprocessor, make_setup
from pct_tf.pct.saving import read_saved
from pct_tf.progress import notice
from pct_tf.runs.families import checkpoint_of
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.settings import DEFAULT_MODEL, Execution, Settings
from pct_tf.tasks.task import Task
from pct_tf.tasks.task_file import TaskSource, load_task
from pct_tf.training.batching import BatchPlan, Layout
from pct_tf.training.strategy import load_tensorflow_for_any_strategy

if TYPE_CHECKING:
    import tensorflow as tf

    from pct_tf.pct.model import PCTModel


def read_pairs(source: Any, task: TaskSource, *, read_options: ReadOptions | None = None) -> pd.DataFrame:
    """The usable pairs of a path, DataFrame, list of dicts or Hugging Face dataset, with labels by name."""
    checked = load_task(task)
    pairs = reader.read_pairs(source, checked, read_options or ReadOptions())
    pairs = pairs.drop(columns=["no_language", "contexts"], errors="ignore")
    return pairs.assign(label=np.array(checked.labels)[pairs["label"]])


def make_dataset(
    pairs: Any,
    task: TaskSource | None = None,
    *,
    model: "str | Path | PCTModel" = DEFAULT_MODEL,
    training: bool = True,
    prompt: str | None = None,
    batch_size: int = 32,
    max_length: int | None = None,
    seed: int = 1,
    parts: int | None = None,
    fixed_shapes: bool | None = None,
    read_options: ReadOptions | None = None,
) -> "tf.data.Dataset":
    """Make the batches for a `PCTModel`. `model` is that model, which brings its task and prompt, or its name.

    With `training`, an epoch holds each pair's original and augmented question. Batches are cut once, and come in a
    new order each time. Without, each pair is asked once, in the order given, and labels are optional.
    Each batch is split into `parts` micro-batches: by default one for each replica of the model's strategy, and a
    multiple of that accumulates gradients. `fixed_shapes` is the default on a TPU, and `jit_compile` needs it too.
    """
    parts = Execution(accumulation=parts).accumulation
    setup = _dataset_setup(model, task, prompt, max_length=max_length, batch_size=batch_size, seed=seed)
    options = read_options or ReadOptions()
    table = reader.read_pairs(pairs, setup.task, options) if training else _every_row(pairs, setup.task, options)
    load_tensorflow_for_any_strategy()
    import tensorflow as tf

    from pct_tf.backbone.packed_batches import ordered_dataset
    from pct_tf.pct import pipeline
    from pct_tf.pct.keras_api import DatasetSource

    builder, instance = pipeline.question_builder(setup), None if isinstance(model, str | Path) else model
    strategy = instance.distribute_strategy if instance else tf.distribute.get_strategy()
    fixed_shapes = isinstance(strategy, tf.distribute.TPUStrategy) if fixed_shapes is None else fixed_shapes
    layout = Layout(accumulation=parts or strategy.num_replicas_in_sync, fixed_shapes=fixed_shapes)
    if training:
        plan, views = BatchPlan(len(table), batch_size, 1, seed), instance and instance.views
        dataset = pipeline.PairedQuestions(setup, builder, table, plan, layout, views).epoch_dataset()
    else:
        questions, labels = pipeline.build_questions(setup, builder, table), table["label"].to_numpy()
        if cut := int(questions.was_cut.sum()):
            notice(f"pairs cut to fit {builder.max_length} tokens, with the prompt whole: {cut:,}.")
        known = None if (labels == NO_LABEL).any() else labels
        dataset = ordered_dataset(questions, known, batch_size, layout, builder.max_length)
    dataset.pct_source = DatasetSource(setup, pair_keys(table), type(instance) if instance and training else None)
    return dataset


def _dataset_setup(
    model: "str | Path | PCTModel", task: TaskSource | None, prompt: str | None, **given: Any
) -> TransformerSetup:
    """What is not given comes from the model, if it is one in memory or a folder of `save_pretrained`."""
    if isinstance(model, str | Path):
        known, source = read_saved(model), Pretrained.locate(model)
    else:
        own = model.required_setup()
        known, source = {**vars(own.settings), "task": own.task}, own.pretrained
    checked = load_task(known.get("task", "xnli") if task is None else task)
    if not checked.has_prompt:
        raise InputError("a dataset of questions needs a task with label words and a template.")
    prompt = prompt or (known["prompt"] if known.get("prompt") in checked.prompts else "default")
    given["max_length"] = known.get("max_length", 128) if given["max_length"] is None else given["max_length"]
    return make_setup(checked, Settings(model=source.name, prompt=prompt, **given), source)


def _every_row(pairs: Any, task: Task, options: ReadOptions) -> pd.DataFrame:
    """Read pairs with no row left out, so that answers line up with the source. Labels count if every row has one."""
    reading = None
    with suppress(InputError):  # labels that are not the task's do not matter to a prediction
        reading = reader.examine(pairs, task, options, labelled=None)
    if reading is None or reading.left_out:
        reading = reader.examine(pairs, task, options, labelled=False)
    for reason, rows in reading.left_out.items():
        raise InputError(f"{reading.name}: in {rows}, {reason}. Each row needs an answer here, so mend or drop them.")
    reading.announce()
    reader.require_pairs(reading)
    return reading.pairs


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
    chosen, tokenizer = checked.prompt(name), load_tokenizer(checkpoint_of(str(model)))
    if language not in chosen.templates:
        notice(f"the task has no template for {language}, so the {checked.source_language} template was used.")
    preprocessor = make_preprocessor(tokenizer, chosen, checked.source_language, max_length)
    ids, was_cut = preprocessor.question(tokenizer.encode, premise, hypothesis, language)
    if was_cut:
        notice(f"the pair was cut to fit {max_length} tokens; the prompt is whole.")
    filled = chosen.templates.get(language, chosen.templates[checked.source_language]).fill(premise, hypothesis)
    return {
        "text": tokenizer.decode(ids) if was_cut or chosen.strip_final_punctuation else filled,
        "tokens": [tokenizer.piece(token) for token in ids],
        "input_ids": ids,
        "mask_position": preprocessor.mask_position(ids),
    }
