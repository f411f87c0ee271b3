"""Languages as people write them: `fr`, `FR-ca`, `fra_Latn` and `French` are one."""

import re
from collections.abc import Mapping
from functools import cache
from typing import TypeVar

from pct_tf.tasks.processing import REGION_PATTERN, language_code

Value = TypeVar("Value")

# pandas writes a missing value as nan, which is far commoner than Min Nan's code. The rest are names that CLDR lacks.
_OWN_SPELLINGS = {"nan": "", "bengali": "bn", "farsi": "fa", "mandarin": "zh"}
# CLDR merges these languages into others, but data sets and fastText's files keep them apart.
_OWN_SPELLINGS |= {"als": "als", "bh": "bh", "bih": "bh", "sh": "sh", "hbs": "sh", "tw": "tw", "twi": "tw"}
# CLDR retires Tagalog's code for Filipino's, but data sets and fastText's files still use it.
_KEPT_CODES = {"fil": "tl"}


@cache
def language_codes() -> dict[str, str]:
    """Each other spelling of a language, in lower case, with its code. They are Unicode's CLDR's, through Babel."""
    from babel.core import Locale, get_global

    codes = {alias: code.partition("_")[0] for alias, code in get_global("language_aliases").items()}
    # A short name may be another language's code: Ga is not Irish.
    names = {name.lower(): code.partition("_")[0] for code, name in Locale("en").languages.items() if len(name) > 3}
    spellings = codes | {name: codes.get(code, code) for name, code in names.items()} | _KEPT_CODES | _OWN_SPELLINGS
    spellings = {text: _KEPT_CODES.get(code, code) for text, code in sorted(spellings.items())}
    return {
        text: code
        for text, code in spellings.items()
        if code not in (text, "nan") and not re.search(REGION_PATTERN, text)
    }


def normalize_language(text: str) -> str:
    """The language's shortest code, with no region or script. An empty value and `nan` give an empty code."""
    return language_code(text, language_codes())


def by_language(stored: Mapping[str, Value]) -> dict[str, Value]:
    """A stored table under normalized codes, in its order. `fra` becomes `fr`, unless the table has that too."""
    table: dict[str, Value] = {}
    for text, value in stored.items():
        code = normalize_language(text)
        table[text if not code or code in stored or code in table else code] = value
    return table
