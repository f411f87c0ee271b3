"""From a task and settings to what a transformer method asks, checked before TensorFlow is loaded."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.answering.steps import Asking
from pct_tf.backbone.pretrained import Pretrained
from pct_tf.cloze.asking import make_asking, make_search
from pct_tf.cloze.sampling import sampling_weights
from pct_tf.errors import InputError
from pct_tf.settings.method import Method
from pct_tf.settings.settings import Settings
from pct_tf.tasks import PLAIN_PAIR, Placeholder, Prompt, Task, Template

_SOFT = (Placeholder.SOFT,) * 4


@dataclass(frozen=True)
class ClozeSetup:
    """All that a transformer method needs, found and checked."""

    task: Task
    settings: Settings
    pretrained: Pretrained
    prompt: Prompt
    label_ids: tuple[tuple[int, ...], ...]
    # Each template's chance to ask the augmented question; None when each pair is asked once.
    template_weights: np.ndarray | None
    # What the model answers at its slot: the task's labels or, under a read-out, those that it was first trained for.
    answers: tuple[str, ...]
    asking: Asking

    def as_asked(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Set each pair's `language` to the one that the method asks it in."""
        return pairs if self.settings.templates == "own" else pairs.assign(language=self.task.source_language)

    def model_arguments(self) -> dict[str, Any]:
        """Give the keyword arguments of the method's Keras model."""
        settings = self.settings
        arguments = {name: getattr(settings, name) for name in ("freeze_embeddings", "dropout", "precision", "seed")}
        if self.label_ids:
            arguments["soft_tokens"] = self.prompt.soft_tokens
        if settings.method.has_mask:
            arguments["augmented"] = self.template_weights is not None
            arguments["consistency_weight"] = settings.consistency_weight
            arguments["whole_vocabulary"] = settings.softmax == "vocabulary"
        return arguments


def method_prompt(task: Task, method: Method, name: str) -> Prompt:
    """The named prompt as the method uses it. FT has no prompt, and SP and MP need soft tokens."""
    prompt, source = task.prompt(name), task.source_language
    items = prompt.templates[source].items
    if not method.has_mask:
        return Prompt({source: PLAIN_PAIR}, words=())
    if method.prompt == "soft" and Placeholder.SOFT not in items:
        soft = Template((Placeholder.PREMISE, " . ", Placeholder.HYPOTHESIS, " ? ", *_SOFT, Placeholder.MASK, " ."))
        return Prompt({source: soft}, prompt.words, strip_final_punctuation=True)
    if method.prompt == "mixed" and Placeholder.SOFT not in items:
        mask = items.index(Placeholder.MASK)
        return dataclasses.replace(prompt, templates={source: Template((*items[:mask], *_SOFT, *items[mask:]))})
    return prompt


def make_setup(task: Task, settings: Settings, model: str | Path | Pretrained) -> ClozeSetup:
    prompt = method_prompt(task, settings.method, settings.prompt)
    weights = None
    if settings.method.cross_lingual and len(prompt.templates) > 1:
        languages = list(prompt.templates)
        weights = sampling_weights(languages, task.source_language, settings.template_sampling, task.template_weights)
    pretrained = model if isinstance(model, Pretrained) else Pretrained.locate(model)
    if settings.method.has_mask and pretrained is not model:
        pretrained.require_lm_head()
    asking = checked_asking(task, pretrained, prompt, settings, task.labels)
    label_ids = pretrained.tokenizer.label_ids(task.labels, prompt.words) if prompt.words else ()
    return ClozeSetup(task, settings, pretrained, prompt, label_ids, weights, task.labels, asking)


def checked_asking(
    task: Task, pretrained: Pretrained, prompt: Prompt, settings: Settings, answers: tuple[str, ...]
) -> Asking:
    longest = pretrained.architecture.max_length(pretrained.config)
    if settings.max_length > longest:
        raise InputError(f"{settings.model} reads at most {longest} tokens, and max_length is {settings.max_length}.")
    asking = make_asking(pretrained.tokenizer, prompt, task.source_language, settings.max_length)
    return dataclasses.replace(asking, search=make_search(asking, answers)) if settings.search else asking
