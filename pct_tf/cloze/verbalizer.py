"""Label words as the tables that turn the logits of words into those of labels. No TensorFlow."""

from collections.abc import Mapping, Sequence

import numpy as np

from pct_tf.cloze.setup import ClozeSetup
from pct_tf.errors import InputError
from pct_tf.tasks import LabelWord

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


def language_ids(setup: ClozeSetup, language: str, words: Mapping[str, Sequence[str]] | None) -> LabelIds:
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
