"""The settings of the search, for a run that has one. No TensorFlow."""

from collections.abc import Sequence
from dataclasses import replace

from pct_tf.backbone.packing import USUAL_WIDTH
from pct_tf.pct.questions import TransformerSetup
from pct_tf.tasks.processing import Checks, Preprocessor, Search
from pct_tf.tasks.task import CONTRADICTION, SUPPORT

# With these, a searched question fits a row of 256 tokens.
_MOST_ROOM, _LONGEST_SENTENCE = 250, 384


def make_search(preprocessor: Preprocessor, answers: Sequence[str], labels: Sequence[str]) -> Search:
    """`answers` are the labels that the model was first trained on, and `labels` those of its task."""
    template = max(sum(len(each.get("ids", ())) for each in segments) for segments in preprocessor.templates.values())
    support, (own_for, own_against), checks = _support(answers), _support(labels), None
    if support[0] >= 0 and own_for >= 0:
        others = [number for number in range(len(labels)) if number not in (own_for, own_against)]
        swapped = [{own_for: own_against, own_against: own_for}.get(number, number) for number in range(len(labels))]
        can_deny = min(own_against, support[1]) >= 0
        checks = Checks(unclaimed=[*others, own_against][0], denied=swapped if can_deny else None)
    return Search(
        # Two tokens are spared, since a text can split otherwise beside the template's words.
        room=min(preprocessor.max_length - template - 2, _MOST_ROOM),
        longest_sentence=min(max(preprocessor.max_length * 3 // 2, 64), _LONGEST_SENTENCE),
        ranked_tokens=min(preprocessor.max_length, USUAL_WIDTH) - 2,
        support=support if support[0] >= 0 else None,
        checks=checks,
    )


def _support(labels: Sequence[str]) -> list[int]:
    """Find the numbers of the labels for a supported and for a contradicted claim, or -1."""
    return [
        next((number for number, label in enumerate(labels) if label.casefold() in names), -1)
        for names in (SUPPORT, CONTRADICTION)
    ]


def with_search(setup: TransformerSetup) -> TransformerSetup:
    """Have long premises searched if the settings say so. Neither text of a symmetric pair is the one to search."""
    preprocessor = setup.preprocessor
    if not setup.settings.search or preprocessor.symmetric:
        return setup
    search = make_search(preprocessor, setup.answers, setup.task.labels)
    return replace(setup, preprocessor=replace(preprocessor, search=search))
