"""How a pair file is read, and the limits that every file is held to."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pct_tf.errors import InputError, option, unknown

MAX_CELL_CHARACTERS = 1_000_000
MAX_UNPACKED_BYTES = 8 * 2**30
# A workbook's strings, and JSON other than JSON Lines, are held in memory, so their limits are lower.
MAX_WORKBOOK_BYTES = MAX_JSON_BYTES = 2 * 2**30

SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
QUOTING = ("auto", "csv", "none")


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is left unset is worked out from the file. A column is given by name, or by number from 1."""

    premise_column: str | None = None
    hypothesis_column: str | None = None
    label_column: str | None = None
    language_column: str | None = None
    premise_language_column: str | None = None
    id_column: str | None = None
    # The labels that the numbers 0, 1, ... stand for.
    label_order: tuple[str, ...] | None = None
    # For rows that give no language.
    language: str | None = None
    encoding: str | None = None
    separator: str | None = None
    quoting: str = "auto"
    no_header: bool = False
    sheet: str | None = None
    drop_placeholders: bool = False
    # For labels as the file writes them, the task's label, or in `evaluate` a list of those that it stands for.
    label_map: Mapping[Any, Any] | None = field(default=None, hash=False)
    # What the hypothesis answers, for a run that checks claims.
    question_column: str | None = None
    # By role, the names in the file that a run was trained on. The reader takes them from the run's task.
    trained_columns: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)

    def __post_init__(self) -> None:
        if self.quoting not in QUOTING:
            raise unknown("quoting", self.quoting, QUOTING)
        if self.separator is not None:
            separator = {**SEPARATORS, "\\t": "\t"}.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise InputError(f"the separator must be one character or {', '.join(SEPARATORS)}, not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, UnicodeError):
                raise InputError(f"unknown encoding {self.encoding!r}. Try utf-8, cp1252 or shift_jis.") from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        if self.label_order is not None:
            names = self.label_order.split(",") if isinstance(self.label_order, str) else self.label_order
            object.__setattr__(self, "label_order", tuple(name.strip() for name in names))
        if self.label_map is not None:
            object.__setattr__(self, "label_map", _label_map(self.label_map))


def _label_map(given: object) -> dict[str, tuple[str, ...]]:
    """From a dict, or from text such as `e=entailment,other=neutral+contradiction`."""
    entries: list[Any] = []
    if isinstance(given, str):
        entries = [(key, names.split("+")) for key, _, names in (entry.partition("=") for entry in given.split(","))]
    elif isinstance(given, Mapping):
        entries = [(key, names if isinstance(names, list | tuple | set) else [names]) for key, names in given.items()]
    found = {str(key).strip(): tuple(str(name).strip() for name in names) for key, names in entries}
    if not found or len(found) < len(entries) or not all(names and all(names) for names in found.values()):
        example = option("label_map", {"e": "entailment"}, flag="--label-map e=entailment,other=neutral+contradiction")
        raise InputError(
            f"expected each of the file's labels once, with what it means, as in {example}. Got {given!r}."
        )
    return found


DEFAULT_OPTIONS = ReadOptions()
