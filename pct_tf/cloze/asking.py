"""A prompt's templates in a tokenizer's ids. No TensorFlow."""

from collections.abc import Sequence

from pct_tf.answering.packing import USUAL_WIDTH
from pct_tf.answering.steps import Asking, Search, Segment
from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.errors import InputError, option
from pct_tf.tasks import Placeholder, Prompt, Template

# What NLI models and fact checkers call the two labels by which a claim's weakest sentence is found.
SUPPORT = {"entailment", "entailed", "entails", "supported", "supports", "consistent"}
_CONTRADICTION = {"contradiction", "contradicted", "contradicts", "refuted", "refutes"}
# With these, a searched question fits a row of 256 tokens.
_MOST_ROOM, _LONGEST_SENTENCE = 250, 384


def make_asking(tokenizer: Tokenizer, prompt: Prompt, source_language: str, max_length: int) -> Asking:
    """Tokenize the templates, and check that each leaves room for a pair."""
    templates = {code: _segments(tokenizer, template) for code, template in prompt.templates.items()}
    for language, segments in templates.items():
        if (length := sum(len(segment.get("ids", ())) for segment in segments)) + 2 > max_length:
            raise InputError(
                f"the template for {language} takes {length} tokens, which leaves no room for the pair in the maximum "
                f"length of {max_length}. Shorten it, or raise {option('max_length')}."
            )
    return Asking(templates, source_language, prompt.strip_final_punctuation, max_length, tokenizer.tokens)


def make_search(asking: Asking, answers: Sequence[str]) -> Search:
    """`answers` are the labels that the model was first trained on."""
    template = max(sum(len(each.get("ids", ())) for each in segments) for segments in asking.templates.values())
    support = [
        next((number for number, label in enumerate(answers) if label.casefold() in names), -1)
        for names in (SUPPORT, _CONTRADICTION)
    ]
    return Search(
        # Two tokens are spared, since a text can split otherwise beside the template's words.
        room=min(asking.max_length - template - 2, _MOST_ROOM),
        longest_sentence=min(max(asking.max_length * 3 // 2, 64), _LONGEST_SENTENCE),
        ranked_tokens=min(asking.max_length, USUAL_WIDTH) - 2,
        support=support if support[0] >= 0 else None,
    )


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
