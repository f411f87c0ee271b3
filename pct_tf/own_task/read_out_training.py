"""What the method `nli` does before any training step: it decides whether order counts, and fits its read-out."""

import math

import numpy as np
import pandas as pd

from pct_tf.data.samples import sample_evenly, split_folds
from pct_tf.data.table import swapped
from pct_tf.errors import option
from pct_tf.own_task.fitted_head import head_features
from pct_tf.own_task.read_out_fit import (
    FOLDS,
    MOST_ORDER_PAIRS,
    ReadOutFit,
    fit_read_out,
    has_direction,
    learned_share,
    shows_task,
)
from pct_tf.own_task.read_out_setup import with_order
from pct_tf.pct.pipeline import build_questions, question_builder
from pct_tf.progress import muted_notices, notice
from pct_tf.tasks.presets import MOST_READ_OUT_PAIRS
from pct_tf.tasks.processing import shorter_first
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task import SUPPORT
from pct_tf.training.classifier import HeldOut
from pct_tf.training.predictor import Predictor

# With a larger share of pairs that do not fit, the task is one of documents.
_MOST_LONG = 0.1


def choose_order(predictor: Predictor, pairs: pd.DataFrame) -> None:
    """Make the classifier ignore the order of the two texts, if the training pairs show that it does not count.

    A continued run keeps its choice. Labels of inference and long premises have a direction.
    """
    classifier = predictor.classifier
    setup, seed = classifier.setup, classifier.setup.settings.seed
    if setup.settings.order or setup.settings.continue_from or SUPPORT & set(map(str.casefold, setup.task.labels)):
        return
    pairs = sample_evenly(pairs, MOST_ORDER_PAIRS, seed)
    if build_questions(setup, classifier.builder, pairs).was_cut.mean() > _MOST_LONG:
        return
    with muted_notices():
        given, other = (predictor.compute_in_training(head_features, each) for each in (pairs, swapped(pairs)))
    labels = pairs["label"].to_numpy()
    if has_direction(given, other, labels, len(setup.answers)):
        return
    stays = [shorter_first(*pair)[0] == pair[0] for pair in zip(pairs["premise"], pairs["hypothesis"], strict=True)]
    features, folds = np.where(np.array(stays)[:, None], given, other), split_folds(pairs, FOLDS, seed)
    logits = fit_read_out(features, labels, len(setup.task.labels), setup.pretrained.config["hidden_size"], folds)[1]
    if shows_task(logits, labels):
        classifier.setup = with_order(setup, symmetric=True)
        classifier.builder = question_builder(classifier.setup)
        notice(
            "these pairs show no direction, so the order of the two texts will not change an answer. "
            f"If it should, pass {option('order', 'matters')}."
        )


def prefit(predictor: Predictor, pairs: pd.DataFrame, earlier_pairs: int) -> HeldOut:
    """Fit the read-out, and give its cross-validated answers.

    A read-out that has already learned from `earlier_pairs` other pairs keeps their share of the logits.
    """
    setup, head = predictor.classifier.setup, predictor.classifier.model.fitted_head
    share, seed = earlier_pairs / (earlier_pairs + len(pairs)), setup.settings.seed
    pairs = sample_evenly(pairs, MOST_READ_OUT_PAIRS, seed)
    features = predictor.compute_in_training(head_features, pairs, seen_before=setup.settings.epochs > 0)
    folds, sizes = split_folds(pairs, FOLDS, seed), (len(setup.task.labels), setup.pretrained.config["hidden_size"])
    fit, logits = fit_read_out(features, pairs["label"].to_numpy(), *sizes, folds)
    variables = [getattr(head, name) for name in ReadOutFit._fields]
    if share:
        earlier = ReadOutFit(*(variable.numpy() for variable in variables))
        fit, logits = fit.blended(earlier, share), (1 - share) * logits + share * earlier.logits(features)
    for variable, values in zip(variables, fit, strict=True):
        variable.assign(values.astype("float32"))
    return HeldOut(pairs, logits, folds)


def needs_fine_tuning(cross_validated: HeldOut, settings: Settings) -> bool:
    learned = learned_share(cross_validated.logits, cross_validated.pairs["label"].to_numpy())
    if is_learned := settings.epochs > 0 and learned >= (settings.fine_tune_below or math.inf):
        notice(
            "the read-out has learned these pairs well, so the model is not fine-tuned, which could harm other "
            f"languages. To fine-tune it, pass {option('epochs', settings.epochs)}."
        )
    return not is_learned
