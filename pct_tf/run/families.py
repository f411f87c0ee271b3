"""Choosing the family that a run's method belongs to."""

from collections.abc import Callable
from pathlib import Path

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
        table, weights = read_table_and_weights(task, settings, trained)

        def build_lexical() -> Classifier:
            from pct_tf.lexical.classifier import LexicalClassifier

            return LexicalClassifier(task, settings, table, weights)

        return build_lexical
    # A run's model/ folder is itself a checkpoint, and loads as a pretrained one does.
    setup = make_setup(task, settings, trained or settings.model)

    def build_cloze() -> Classifier:
        from pct_tf.cloze.classifier import ClozeClassifier

        return ClozeClassifier(setup, is_trained=trained is not None)

    return build_cloze
