"""Splitting text into words, for any script that is written with spaces.

`lookup.split_words` applies the same rules in TensorFlow, so every pattern here must also be valid RE2.
"""

import regex

from pct_tf.errors import InputError, option

# Each rule is a pattern and its replacement, applied in order to lower-case text.
SPELLING_RULES = (
    ("[\u2018\u2019\u02bc]", "'"),
    ("\u200b", " "),  # the one invisible character that separates words
    (r"\p{Cf}", ""),  # soft hyphens, joiners, direction marks and byte-order marks
)
SPACE = r"\p{Z}\p{Cc}"
# A run of letters, accents and digits, or one other visible character.
WORD_PATTERN = rf"[\p{{L}}\p{{M}}\p{{N}}]+|[^{SPACE}]"

UNSPACED_LANGUAGES = frozenset({"bo", "dz", "ja", "km", "lo", "my", "th", "wuu", "yue", "zh"})

_SPELLINGS = [(regex.compile(pattern), replacement) for pattern, replacement in SPELLING_RULES]
_WORD = regex.compile(WORD_PATTERN)
_LETTER = regex.compile(r"\p{L}")
_UNSPACED_LETTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")


def _unspaced(what: object) -> InputError:
    return InputError(
        f"{what} is written without spaces between words, and tables of whole words cannot serve it. "
        f"Train without {option('vectors')}, on pieces, which serve every script."
    )


def fold(text: str) -> str:
    """The spelling under which a word is looked up: lower case, with plain apostrophes and nothing invisible."""
    text = text.lower()
    if not text.isascii():
        for pattern, replacement in _SPELLINGS:
            text = pattern.sub(replacement, text)
    return text


def split_words(text: str) -> list[str]:
    """`Don't!` gives `don`, `'`, `t`, `!`. So text that another tokenizer has been over gives the same words."""
    return _WORD.findall(fold(text))


def check_spaced_language(language: str) -> None:
    if language in UNSPACED_LANGUAGES:
        raise _unspaced(f"the language {language!r}")


def check_spaced_text(text: str, source: object) -> None:
    """Refuse text that is mostly in a script without spaces. A quoted name in such a script passes."""
    if 2 * len(_UNSPACED_LETTER.findall(text)) > len(_LETTER.findall(text)):
        raise _unspaced(source)
