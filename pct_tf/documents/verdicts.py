"""From the model's answers to a verdict on each sentence and pair. Exports ship this file."""

from typing import NamedTuple

from pct_tf.documents.arrays import Arrays, Vector
from pct_tf.tasks.processing import Search

# The logit of every label but one, for an answer that claims nothing.
_RULED_OUT = -10.0


class Verdicts(NamedTuple):
    # For each sentence its label logits, and the question that decided it. With none, that is the number of questions.
    logits: Vector
    questions: Vector
    # For each pair, the sentence that decides it.
    sentences: Vector


def find_verdicts(
    xp: Arrays,
    search: Search | None,
    both: Vector,
    labels: int,
    sentence_of: Vector,
    pair_of: Vector,
    is_denial: Vector,
) -> Verdicts:
    """A sentence is supported if one section supports it. A pair is as good as its worst sentence.

    `both` has for each question the logits of the `labels`, and then of those that the model was first trained on.
    `sentence_of` is [questions], and `pair_of` and `is_denial` are [sentences]. Every pair has a sentence.
    """
    # Some exports give no answers beside the logits, since they never ask two questions for a pair.
    logits, answers = both[:, :labels], xp.softmax(both[:, labels if search and search["support"] else 0 :])
    (entailment, contradiction), checks = (search and search["support"]) or (0, -1), search and search.get("checks")
    support, (certainty, likeliest) = answers[:, entailment], xp.row_max(answers)
    is_for, is_against = likeliest == entailment, likeliest == contradiction
    if checks and checks["denied"]:
        denies = xp.take(is_denial, sentence_of)
        logits = xp.where(denies[:, None], xp.take(logits, checks["denied"], 1), logits)
        support = xp.where(denies, answers[:, contradiction], support)
        is_for, is_against = xp.where(denies, is_against, is_for), xp.where(denies, is_for, is_against)
    is_for, is_against = xp.floats(is_for), xp.floats(is_against)

    rank = 2 * is_for + is_against + xp.where(is_for + is_against > 0, certainty, support)
    questions = xp.first_least(-rank, sentence_of, xp.count(pair_of))
    unclaimed = xp.floats([[_RULED_OUT * (label != (checks["unclaimed"] if checks else 0)) for label in range(labels)]])
    strength = xp.take(xp.concatenate([support + is_for - is_against, xp.floats([3.0])]), questions)
    pairs = xp.row_max(xp.concatenate([pair_of + 1, xp.ints([0])])[None])[0][0]
    logits = xp.take(xp.concatenate([logits, unclaimed]), questions)
    return Verdicts(logits, questions, xp.first_least(strength, pair_of, pairs))
