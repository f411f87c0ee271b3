"""From a task and settings to what a transformer method asks, checked before TensorFlow is loaded."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pct_tf.backbone.pretrained import Pretrained
from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.cloze.sampling import sampling_weights
from pct_tf.cloze.segments import checked_segments
from pct_tf.errors import InputError
from pct_tf.settings.settings import Settings
from pct_tf.tasks import Prompt, Slot, Task, Template

if TYPE_CHECKING:
    from pct_tf.cloze.classifier import ClozeClassifier

_SOFT = (Slot.SOFT,) * 4


@dataclass(frozen=True)
class ClozeSetup:
    task: Task
    settings: Settings
    pretrained: Pretrained
    tokenizer: Tokenizer
    prompt: Prompt
    label_ids: tuple[tuple[int, ...], ...]
    # By which the augmented question's template is drawn; None when each pair is asked once.
    template_weights: np.ndarray | None

    @property
    def soft_tokens(self) -> int:
        return max(template.parts.count(Slot.SOFT) for template in self.prompt.templates.values())


def method_prompt(task: Task, method: str, name: str) -> Prompt:
    """The named prompt as the method uses it. FT has no prompt, and SP and MP need soft tokens."""
    prompt, source = task.prompt(name), task.source_language
    parts = prompt.templates[source].parts
    if method == "ft":
        return Prompt({source: Template((Slot.PREMISE, Slot.SEPARATOR, Slot.HYPOTHESIS))}, words=())
    if method == "sp" and Slot.SOFT not in parts:
        soft = Template((Slot.PREMISE, " . ", Slot.HYPOTHESIS, " ? ", *_SOFT, Slot.MASK, " ."))
        return Prompt({source: soft}, prompt.words, strip_final_punctuation=True)
    if method == "mp" and Slot.SOFT not in parts:
        mask = parts.index(Slot.MASK)
        return dataclasses.replace(prompt, templates={source: Template((*parts[:mask], *_SOFT, *parts[mask:]))})
    return prompt


def make_setup(task: Task, settings: Settings, model: str | Path) -> ClozeSetup:
    prompt = method_prompt(task, settings.method, settings.prompt)
    weights = None
    if settings.method == "pct" and len(prompt.templates) > 1:
        languages = list(prompt.templates)
        weights = sampling_weights(languages, task.source_language, settings.template_sampling, task.template_weights)
    pretrained = Pretrained.locate(model)
    longest = pretrained.config["max_position_embeddings"] - 2
    if settings.max_length > longest:
        raise InputError(f"{settings.model} reads at most {longest} tokens, and max_length is {settings.max_length}.")
    tokenizer = Tokenizer(pretrained.tokenizer_file)
    if tokenizer.mask >= pretrained.config["vocab_size"]:
        raise InputError(f"{model}: the tokenizer has more pieces than the model has embeddings, so they do not match.")
    for language, template in prompt.templates.items():
        checked_segments(tokenizer, language, template, settings.max_length)
    label_ids = tokenizer.label_ids(task.labels, prompt.words) if prompt.words else ()
    return ClozeSetup(task, settings, pretrained, tokenizer, prompt, label_ids, weights)


def prepare_cloze(task: Task, settings: Settings, trained: Path | None) -> Callable[[], "ClozeClassifier"]:
    setup = make_setup(task, settings, trained or settings.model)

    def build() -> "ClozeClassifier":
        from pct_tf.cloze.classifier import ClozeClassifier

        return ClozeClassifier(setup, is_trained=trained is not None)

    return build
