"""How a pair file is read, and the limits that every file is held to."""

import codecs
from dataclasses import dataclass

from pct_tf.errors import InputError, unknown

MAX_CELL_CHARACTERS = 1_000_000
MAX_UNPACKED_BYTES = 8 * 2**30
# A workbook's strings are held in memory, so its limit is lower.
MAX_WORKBOOK_BYTES = 2 * 2**30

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


DEFAULT_OPTIONS = ReadOptions()
