"""Choosing the family that a run's method belongs to."""

from collections.abc import Callable
from pathlib import Path

from pct_tf.cloze.setup import prepare_cloze
from pct_tf.lexical.setup import prepare_lexical
from pct_tf.models.classifier import Classifier
from pct_tf.settings.settings import Settings
from pct_tf.tasks import Task


def prepare_classifier(task: Task, settings: Settings, trained: Path | None) -> Callable[[], Classifier]:
    """Check all that can be checked without TensorFlow, and return a function that builds the classifier.

    `trained` is a folder that `Classifier.save` wrote; without it, the classifier starts from what `settings` name.
    """
    return (prepare_lexical if settings.is_lexical else prepare_cloze)(task, settings, trained)
