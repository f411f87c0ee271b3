"""A template: prompt words, and slots for the pair and the answer."""

import enum
import re
from dataclasses import dataclass

from pct_tf.errors import InputError


class Slot(enum.Enum):
    PREMISE = "premise"
    HYPOTHESIS = "hypothesis"
    MASK = "mask"
    SEPARATOR = "sep"  # </s></s>
    SOFT = "soft"  # a learned vector in a word's place


_MARKUP = re.compile(r"(\{\{|\}\}|\{[^{}]*\}|[{}])")
_MODEL_TOKENS = re.compile(r"<mask>|</?s>")


@dataclass(frozen=True)
class Template:
    """`{premise}{sep}Question: {hypothesis}? Answer: {mask}` as a list of parts. `<s>` and `</s>` go around it."""

    parts: tuple[str | Slot, ...]

    @classmethod
    def parse(cls, text: str) -> "Template":
        if token := _MODEL_TOKENS.search(text):
            raise InputError(
                f"it holds {token[0]}. Write {{mask}} for the mask and {{sep}} for </s></s>; "
                "the outer <s> and </s> are added for you."
            )
        parts: list[str | Slot] = []
        for chunk in filter(None, _MARKUP.split(text)):
            part = _part(chunk)
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] += part
            else:
                parts.append(part)
        for slot in (Slot.PREMISE, Slot.HYPOTHESIS, Slot.MASK):
            if parts.count(slot) != 1:
                raise InputError(f"it needs exactly one {{{slot.value}}}, and has {parts.count(slot)}.")
        return cls(tuple(parts))

    def __str__(self) -> str:
        return "".join(
            f"{{{part.value}}}" if isinstance(part, Slot) else part.replace("{", "{{").replace("}", "}}")
            for part in self.parts
        )

    def fill(self, premise: str, hypothesis: str) -> str:
        """The question as a person reads it. Models get ids, which are never made from this text."""
        values = {
            Slot.PREMISE: premise,
            Slot.HYPOTHESIS: hypothesis,
            Slot.MASK: "<mask>",
            Slot.SEPARATOR: "</s></s>",
            Slot.SOFT: "<soft>",
        }
        return "<s>" + "".join(values[part] if isinstance(part, Slot) else part for part in self.parts) + "</s>"


def _part(chunk: str) -> str | Slot:
    if chunk in ("{{", "}}"):
        return chunk[0]
    if chunk[0] not in "{}":
        return chunk
    try:
        return Slot(chunk[1:-1])
    except ValueError:
        slots = ", ".join(f"{{{slot.value}}}" for slot in Slot)
        raise InputError(f"{chunk} is no slot. The slots are {slots}; double a brace to keep it as text.") from None
