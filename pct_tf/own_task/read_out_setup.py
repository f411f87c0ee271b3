"""The trained model that a read-out starts from, and how that model is asked. No TensorFlow."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf.backbone.pretrained import Pretrained
from pct_tf.data.grid import shorten
from pct_tf.errors import InputError, option
from pct_tf.pct.questions import TransformerSetup, checked_preprocessor
from pct_tf.storage import write_text
from pct_tf.tasks.settings import NLI_MODEL, Settings
from pct_tf.tasks.task import DEFAULT_PROMPT, Prompt, Task
from pct_tf.tasks.task_file import load_task, task_to_toml
from pct_tf.tasks.template import PLAIN_PAIR

# In a Hugging Face export, the read-out's weights.
READ_OUT = "read_out.safetensors"
FEWEST_PAIRS, MOST_LABELS = 20, 30
# In a run's model/ folder, if the read-out is of a cloze answer: that model's labels, words and template.
_QUESTION = "question.toml"
# In the config.json of that folder, if the pair's order does not count.
SYMMETRIC = "pct_symmetric"


def make_nli_setup(
    task: Task, settings: Settings, model: str | Path, cloze: TransformerSetup | None = None, is_trained: bool = False
) -> TransformerSetup:
    """`model` is a sequence classifier, the model of an nli run, or that of the run whose setup is `cloze`."""
    pretrained = cloze.pretrained if cloze else Pretrained.locate(model)
    if cloze:
        answers, prompt, source = cloze.answers, cloze.prompt, cloze.task.source_language
    elif (path := Path(model, _QUESTION)).is_file():
        asked = load_task(path)
        answers, prompt, source = asked.labels, asked.prompt(), asked.source_language
    elif pretrained.labels:
        answers, prompt, source = pretrained.labels, Prompt({"": PLAIN_PAIR}, words=()), ""
    else:
        raise InputError(
            f"{settings.model} has no classifier's head, and the method nli starts from a trained classifier, such as "
            f"{NLI_MODEL}, or from a run. To train a new head on it, pass {option('method', 'ft')}."
        )
    prompt = Prompt({task.source_language: prompt.templates[source]}, prompt.words, prompt.strip_final_punctuation)
    preprocessor = checked_preprocessor(task, pretrained, prompt, settings)
    label_ids = pretrained.tokenizer.label_ids(answers, prompt.words) if prompt.words else ()
    is_symmetric = is_trained and SYMMETRIC in pretrained.config
    setup = TransformerSetup(task, settings, pretrained, prompt, label_ids, None, answers, preprocessor)
    return with_order(setup, settings.order == "free" if settings.order else is_symmetric)


def with_order(setup: TransformerSetup, symmetric: bool) -> TransformerSetup:
    """Record whether the order of the two texts counts. If it does not, a long text is cut and not searched."""
    config = {key: value for key, value in setup.pretrained.config.items() if key != SYMMETRIC}
    pretrained = replace(setup.pretrained, config=config | ({SYMMETRIC: True} if symmetric else {}))
    preprocessor = replace(setup.preprocessor, symmetric=True, search=None) if symmetric else setup.preprocessor
    return replace(setup, pretrained=pretrained, preprocessor=preprocessor)


def write_question(setup: TransformerSetup, folder: Path) -> None:
    if setup.label_ids:
        question = Task("question", setup.answers, setup.task.source_language, {DEFAULT_PROMPT: setup.prompt})
        write_text(folder / _QUESTION, task_to_toml(question))


def check_label_count(labels: tuple[str, ...]) -> None:
    if len(labels) > MOST_LABELS:
        raise InputError(
            f"the method nli serves up to {MOST_LABELS} labels, and there are {len(labels):,}: "
            f"{', '.join(map(shorten, labels[:3]))}, ... Put scores into a few bins, or choose another column with "
            f"{option('label_column')}."
        )


def check_pair_counts(labels: tuple[str, ...], tables: list[pd.DataFrame]) -> None:
    """`tables` are the training pairs, and any that were held out of them."""
    counts = np.bincount(pd.concat(tables)["label"], minlength=len(labels))
    if counts.sum() < FEWEST_PAIRS:
        raise InputError(f"the method nli needs {FEWEST_PAIRS} pairs or more, and there are {counts.sum()}. Add some.")
    if counts.min() < 2:
        raise InputError(
            f"only one pair has the label {labels[counts.argmin()]!r}. Add more, or correct it if it is misspelled."
        )
