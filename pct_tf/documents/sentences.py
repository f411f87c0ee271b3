"""Where a text's sentences end. Exports ship this file, so it imports only its neighbours.

Every pattern is also used in TensorFlow graphs, so it must stay valid RE2, and take linear time in Python.
"""

import re

_CLOSERS = "\"'”’»)\\]」』）"
_LOWER = "a-zß-öø-ÿα-ωа-яё"
# What Python's \s matches, and characters that show as nothing.
SPACES = "\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200b\u2028\u2029\u202f\u205f\u3000\ufeff"
# These keep a text's length, and leave a newline only in place of each sentence's last character.
END_MARKS = (
    ("[\r\x0b\x0c\x85\u2028\u2029]", "\n"),
    ("[\\x00-\x09\x0e-\x1f\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]", " "),
    # A line that was only wrapped.
    (f"\n\n([{_LOWER}])", r"  \1"),
    (f"\n([{_LOWER}])", r" \1"),
    # Initials, short titles and ordinals, twice, since one may follow another.
    *[(r"((?:^|[ \n(._])(?:[A-ZА-Я][a-z]{0,2}|Prof|Sept|vs|[a-zа-я]|[0-9]{1,2}))\.", r"\1_")] * 2,
    (f"([.!?…؟۔।॥։።။។][{_CLOSERS}]{{0,3}} {{0,3}}) ([^ {_LOWER}])", "\\1\n\\2"),
    (f"[。！？]([{_CLOSERS}]{{0,3}})", "\\1\n"),
    # Thai and Lao end a sentence with a space.
    ("([\u0e00-\u0eff]{12}) ([\u0e00-\u0eff])", "\\1\n\\2"),
    # A script without spaces has few characters to a token, so a long stretch of it is ended sooner.
    ("([^ \n]{119})[^ \n]", "\\1\n"),
    # A last scrap, such as a footnote's number, joins the sentence before it.
    ("\n([^\n]{1,7}\n{0,4})\\Z", r" \1"),
)


def sentence_pattern(shortest: int, longest: int) -> str:
    """Match a marked sentence. A short one joins the next, and a long one ends at a space. Lengths are characters."""
    return f"(?s).{{{shortest},{longest}}}?\n|.{{0,{longest}}}\n|.{{1,{longest}}} |.{{1,{longest}}}"


def sentence_spans(text: str, shortest: int, longest: int) -> list[tuple[int, int]]:
    """Find the start and end of each sentence, less the spaces around it."""
    marked = text
    for pattern, replacement in END_MARKS:
        marked = re.sub(pattern, replacement, marked)
    visible = re.compile(f"(?s)[^{SPACES}](.*[^{SPACES}])?")
    pieces = re.finditer(sentence_pattern(shortest, longest), marked + "\n")
    return [found.span() for piece in pieces if (found := visible.search(text, *piece.span()))]
