"""A template: prompt words, and placeholders for the pair and the answer."""

import enum
import re
from dataclasses import dataclass

from pct_tf.errors import InputError


class Placeholder(enum.Enum):
    PREMISE = "premise"
    HYPOTHESIS = "hypothesis"
    MASK = "mask"
    SEPARATOR = "sep"  # </s></s>
    SOFT = "soft"  # a learned vector in a word's place


_MARKUP = re.compile(r"(\{\{|\}\}|\{[^{}]*\}|[{}])")
_MODEL_TOKENS = re.compile(r"<mask>|</?s>")


@dataclass(frozen=True)
class Template:
    """`{premise}{sep}Question: {hypothesis}? Answer: {mask}` as a list of items. `<s>` and `</s>` go around it."""

    items: tuple[str | Placeholder, ...]

    @classmethod
    def parse(cls, text: str) -> "Template":
        if token := _MODEL_TOKENS.search(text):
            raise InputError(
                f"it holds {token[0]}. Write {{mask}} for the mask and {{sep}} for </s></s>; "
                "the outer <s> and </s> are added for you."
            )
        items: list[str | Placeholder] = []
        for chunk in filter(None, _MARKUP.split(text)):
            item = _item(chunk)
            if isinstance(item, str) and items and isinstance(items[-1], str):
                items[-1] += item
            else:
                items.append(item)
        for placeholder in (Placeholder.PREMISE, Placeholder.HYPOTHESIS, Placeholder.MASK):
            if items.count(placeholder) != 1:
                raise InputError(f"it needs exactly one {{{placeholder.value}}}, and has {items.count(placeholder)}.")
        return cls(tuple(items))

    def __str__(self) -> str:
        return "".join(
            f"{{{item.value}}}" if isinstance(item, Placeholder) else item.replace("{", "{{").replace("}", "}}")
            for item in self.items
        )

    def fill(self, premise: str, hypothesis: str) -> str:
        """The question as a person reads it. Models get ids, which are never made from this text."""
        values = {
            Placeholder.PREMISE: premise,
            Placeholder.HYPOTHESIS: hypothesis,
            Placeholder.MASK: "<mask>",
            Placeholder.SEPARATOR: "</s></s>",
            Placeholder.SOFT: "<soft>",
        }
        return "<s>" + "".join(values[item] if isinstance(item, Placeholder) else item for item in self.items) + "</s>"


# Two sentences as a sequence classifier reads them.
PLAIN_PAIR = Template((Placeholder.PREMISE, Placeholder.SEPARATOR, Placeholder.HYPOTHESIS))


def _item(chunk: str) -> str | Placeholder:
    if chunk in ("{{", "}}"):
        return chunk[0]
    if chunk[0] not in "{}":
        return chunk
    try:
        return Placeholder(chunk[1:-1])
    except ValueError:
        placeholders = ", ".join(f"{{{placeholder.value}}}" for placeholder in Placeholder)
        raise InputError(
            f"{chunk} is no placeholder. The placeholders are {placeholders}; double a brace to keep it as text."
        ) from None
