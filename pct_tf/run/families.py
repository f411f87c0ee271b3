"""Choosing the family that a run's method belongs to."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pct_tf.cloze.setup import make_setup
from pct_tf.lexical.setup import read_table_and_weights
from pct_tf.models.classifier import Classifier
from pct_tf.settings.settings import Settings
from pct_tf.tasks import Task


def prepare_classifier(task: Task, settings: Settings, trained: Path | None) -> Callable[[], Classifier]:
    """Check all that can be checked without TensorFlow, and return a function that builds the classifier.

    `trained` is a folder that `Classifier.save` wrote; without it, the classifier starts from what `settings` name.
    """
    if settings.method.is_lexical:
        return functools.partial(_build_lexical, task, settings, *read_table_and_weights(task, settings, trained))
    return functools.partial(_build_cloze, make_setup(task, settings, trained or settings.model), trained is not None)


def _build_lexical(*arguments: Any) -> Classifier:
    from pct_tf.lexical.classifier import LexicalClassifier

    return LexicalClassifier(*arguments)


def _build_cloze(*arguments: Any) -> Classifier:
    from pct_tf.cloze.classifier import ClozeClassifier

    return ClozeClassifier(*arguments)
