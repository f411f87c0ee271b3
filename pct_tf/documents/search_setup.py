"""The settings of the search, for a run that has one. No TensorFlow."""

from collections.abc import Sequence
from dataclasses import replace

from pct_tf.backbone.packing import USUAL_WIDTH
from pct_tf.pct.questions import TransformerSetup
from pct_tf.tasks.processing import Preprocessor, Search
from pct_tf.tasks.task import CONTRADICTION, SUPPORT

# With these, a searched question fits a row of 256 tokens.
_MOST_ROOM, _LONGEST_SENTENCE = 250, 384


def make_search(preprocessor: Preprocessor, answers: Sequence[str]) -> Search:
    """`answers` are the labels that the model was first trained on."""
    template = max(sum(len(each.get("ids", ())) for each in segments) for segments in preprocessor.templates.values())
    support = [
        next((number for number, label in enumerate(answers) if label.casefold() in names), -1)
        for names in (SUPPORT, CONTRADICTION)
    ]
    return Search(
        # Two tokens are spared, since a text can split otherwise beside the template's words.
        room=min(preprocessor.max_length - template - 2, _MOST_ROOM),
        longest_sentence=min(max(preprocessor.max_length * 3 // 2, 64), _LONGEST_SENTENCE),
        ranked_tokens=min(preprocessor.max_length, USUAL_WIDTH) - 2,
        support=support if support[0] >= 0 else None,
    )


def with_search(setup: TransformerSetup) -> TransformerSetup:
    """Have long premises searched if the settings say so. Neither text of a symmetric pair is the one to search."""
    preprocessor = setup.preprocessor
    if not setup.settings.search or preprocessor.symmetric:
        return setup
    return replace(setup, preprocessor=replace(preprocessor, search=make_search(preprocessor, setup.answers)))
