"""The cloze questions: each method's templates in token ids, the label words, and the draw of a second language.

Nothing here imports TensorFlow, so a mistake in a task is reported at once.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.backbone.pretrained import Pretrained
from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.errors import InputError, option
from pct_tf.tasks.method import Method
from pct_tf.tasks.processing import Preprocessor, Segment
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import LabelWord, Prompt, Task
from pct_tf.tasks.template import PLAIN_PAIR, Placeholder, Template

_SOFT = (Placeholder.SOFT,) * 4


@dataclass(frozen=True)
class TransformerSetup:
    """All that a transformer method needs, found and checked."""

    task: Task
    settings: Settings
    pretrained: Pretrained
    prompt: Prompt
    label_ids: tuple[tuple[int, ...], ...]
    # Each template's chance to ask the augmented question; None when each pair is asked once.
    template_weights: np.ndarray | None
    # The labels of the model's own logits. They are the task's, unless a read-out stands on another task's model.
    answers: tuple[str, ...]
    preprocessor: Preprocessor

    def as_asked(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Set each pair's `language` to the one that the method asks it in."""
        return in_templates(pairs, None if self.settings.templates == "own" else [self.task.source_language])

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


def make_setup(task: Task, settings: Settings, model: str | Path | Pretrained) -> TransformerSetup:
    prompt = method_prompt(task, settings.method, settings.prompt)
    weights = None
    if settings.method.cross_lingual and len(prompt.templates) > 1:
        languages = list(prompt.templates)
        weights = sampling_weights(languages, task.source_language, settings.template_sampling, task.template_weights)
    pretrained = model if isinstance(model, Pretrained) else Pretrained.locate(model)
    if settings.method.has_mask and pretrained is not model:
        pretrained.require_lm_head()
    preprocessor = checked_preprocessor(task, pretrained, prompt, settings)
    label_ids = pretrained.tokenizer.label_ids(task.labels, prompt.words) if prompt.words else ()
    return TransformerSetup(task, settings, pretrained, prompt, label_ids, weights, task.labels, preprocessor)


def checked_preprocessor(task: Task, pretrained: Pretrained, prompt: Prompt, settings: Settings) -> Preprocessor:
    longest = pretrained.architecture.max_length(pretrained.config)
    if settings.max_length > longest:
        raise InputError(f"{settings.model} reads at most {longest} tokens, and max_length is {settings.max_length}.")
    return make_preprocessor(pretrained.tokenizer, prompt, task.source_language, settings.max_length)


def make_preprocessor(tokenizer: Tokenizer, prompt: Prompt, source_language: str, max_length: int) -> Preprocessor:
    """Tokenize the templates, and check that each leaves room for a pair."""
    templates = {code: _segments(tokenizer, template) for code, template in prompt.templates.items()}
    for language, segments in templates.items():
        if (length := sum(len(segment.get("ids", ())) for segment in segments)) + 2 > max_length:
            raise InputError(
                f"the template for {language} takes {length} tokens, which leaves no room for the pair in the maximum "
                f"length of {max_length}. Shorten it, or raise {option('max_length')}."
            )
    return Preprocessor(templates, source_language, prompt.strip_final_punctuation, max_length, tokenizer.tokens)


def _segments(tokenizer: Tokenizer, template: Template) -> list[Segment]:
    segments, soft_tokens = [Segment(ids=[tokenizer.special.start])], 0
    for item in template.items:
        if isinstance(item, str):
            is_joined = "sentence" in segments[-1] and not item[0].isspace()
            segments.append(Segment(text=item, ids=(tokenizer.encode_joined if is_joined else tokenizer.encode)(item)))
        elif item is Placeholder.SOFT:
            soft_tokens += 1
            segments.append(Segment(ids=[-soft_tokens]))
        elif item is Placeholder.MASK:
            segments.append(Segment(ids=[tokenizer.mask]))
        elif item is Placeholder.SEPARATOR:
            segments.append(Segment(ids=list(tokenizer.special.separator)))
        else:
            segments.append(Segment(sentence=int(item is Placeholder.HYPOTHESIS)))
    return [*segments, Segment(ids=[tokenizer.special.end])]


def own_templates(pair_languages: pd.Series, languages: Sequence[str], source_language: str) -> np.ndarray:
    """The number of each pair's own language among `languages`, or of the source language where it is not there."""
    numbers = pd.Index(languages).get_indexer(pair_languages)
    return np.where(numbers < 0, languages.index(source_language), numbers).astype(np.int32)


def sampling_weights(
    languages: Sequence[str], source_language: str, sampling: str, weights: Mapping[str, float]
) -> np.ndarray:
    """Table 6's three ways to draw the augmented question's language, unnormalised."""
    if sampling == "uniform":
        return np.ones(len(languages))
    if missing := [language for language in languages if language not in weights and language != source_language]:
        raise InputError(
            f"{sampling} template sampling needs template_weights for {', '.join(missing)} in the task file."
        )
    # The source language has no score against itself. It is drawn only for translated pairs, as the nearest language.
    scores = np.array([weights.get(language, max(weights.values())) for language in languages], float)
    return scores if sampling == "proportional" else 1 / scores


def draw_other_templates(original: np.ndarray, weights: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """For each pair, a template other than its original one, drawn in proportion to `weights`."""
    drawn = np.empty_like(original)
    for template in np.unique(original):
        others = np.where(np.arange(len(weights)) == template, 0.0, weights)
        rows = original == template
        drawn[rows] = generator.choice(len(weights), rows.sum(), p=others / others.sum())
    return drawn


def default_views(
    pairs: pd.DataFrame, other_language: Callable[[], np.ndarray], random: np.random.Generator, augmented: bool
) -> list[pd.DataFrame]:
    """The pairs as they are and, for the augmented question, the same text in another language's template."""
    return [pairs, pairs.assign(language=other_language())] if augmented else [pairs]


def in_templates(pairs: pd.DataFrame, languages: Sequence[str] | None) -> pd.DataFrame:
    """Have the first of these languages' templates ask every pair of another language. None allows all templates."""
    if languages is None:
        return pairs
    return pairs.assign(language=pairs["language"].where(pairs["language"].isin(languages), languages[0]))


# For each label, the id of its word, or several.
LabelIds = Sequence[int | Sequence[int]]


def word_tables(by_template: Sequence[LabelIds]) -> tuple[np.ndarray, np.ndarray]:
    """Make each label's word ids, [labels, most words], and their shares, [templates, labels, most words].

    A shorter list is padded by repeating its ids, and the padding gets no share. One template stands for all.
    """
    lists = [[np.atleast_1d(own).tolist() for own in label_ids] for label_ids in by_template]
    words = [list(dict.fromkeys(token for own in label for token in own)) for label in zip(*lists, strict=True)]
    ids = np.stack([np.resize(own, max(map(len, words))) for own in words]).astype(np.int32)
    is_padding = np.arange(ids.shape[1]) >= np.array([[len(own)] for own in words])
    used = np.array([[np.isin(ids[label], own) for label, own in enumerate(each)] for each in lists]) & ~is_padding
    return ids, (used / used.sum(-1, keepdims=True)).astype(np.float32)


def language_ids(setup: TransformerSetup, language: str, words: Mapping[str, Sequence[str]] | None) -> LabelIds:
    """Check what `PCTModel.label_words` gave for a language, and look up its ids."""
    if words is None:
        return setup.label_ids
    labels = setup.task.labels
    if not isinstance(words, Mapping) or words.keys() != set(labels) or not all(words.values()):
        raise InputError(f"label_words({language!r}) must be None, or a dict of words for {', '.join(labels)}.")
    lists = [[words[label]] if isinstance(words[label], str) else words[label] for label in labels]
    try:
        return setup.pretrained.tokenizer.label_ids(labels, [[LabelWord(str(word)) for word in own] for own in lists])
    except InputError as error:
        raise InputError(f"label_words({language!r}): {error}") from error
