"""A text's sentences, and the headings and lead-ins above them. Exports ship this file, with those that it imports.

The rules rewrite a copy of the text, and keep its length. In the copy a newline ends each sentence, and a control
character near that end gives its kind. Each pattern must take linear time in Python.
"""

from typing import Any, NamedTuple

from pct_tf.documents.arrays import Arrays, Rewrites, Vector
from pct_tf.tasks.processing import CONTEXT_SEPARATOR

# The kinds of sentence, outermost first. A title stands over what follows, until its own kind or an outer one comes.
CONTEXT_END, HEADING_1, HEADING_2, HEADING, LIST_END, LEAD_IN, INNER_END, INNER_LEAD_IN, PLAIN = range(1, 10)
_TITLES = (HEADING_1, HEADING_2, HEADING, LEAD_IN, INNER_LEAD_IN)
# What Python's \s matches, other control characters, and those that show as nothing.
SPACES = "\\x00-\x20\x85\xa0\u1680\u2000-\u200b\u2028\u2029\u202f\u205f\u3000\ufeff"
_BULLET_MARKS = "\\-*+•·▪‣◦–—・"
BULLET = f"(?:[{_BULLET_MARKS}] |[•・]|(?:[0-9]{{1,2}}|[a-z])[.)] |[0-9]{{1,2}}、)"

_CLOSERS = "\"'”’»)\\]」』）*"
_STOPS = ".!?…؟۔।॥։።။។"
_LOWER = "a-zß-öø-ÿα-ωа-яё"
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_ENDED = f"\x01-\x08\n{_STOPS}。！？:：|"
_LINE = "[^\n\x01-\x04\x06]"
_LEAD_IN = f"{chr(LEAD_IN)}[ *]*\n(?: *\n){{0,3}}"
# One letter, a Devanagari syllable, or a title with no vowel such as Dr.
_INITIALS = "[A-ZА-Яa-zа-я\u0621-\u064a]|[\u0900-\u0963]{1,4}|[A-Z][b-df-hj-np-tv-xz]{1,2}"
# Abbreviations that their shape does not give away, in the commonest European languages.
_BEFORE_A_NAME = (
    "Prof|Sra|Mme|Mlle|Dra|Dott|Sig|Gen|Gov|Rev|Hon|Col|Capt|Ing|Av|vs|cf|bzw|ggf|inkl|zzgl|vgl|evtl|sog|ca|approx|"
    "aprox|incl|excl|им|ул|проф|акад"
)
_BEFORE_A_NUMBER = (
    "[Aa]pp?rox|[Cc]a|env|est|ok|[Mm]ax|[Mm]in|mind|[Nn][oúu]m?|[AaEe]rt|Abs|[Ff]ig|[Vv]ol|[Ss]ec|[Cc]h?ap|[Tt]el|[Rr]ef|"
    "p[aá]g|Jan|Feb|Mar|Apr|Ju[nl]|Aug|Sept?|O[ck]t|Nov|De[cz]|ок|тыс|прим|рис|мин|макс|"
    "[B-DF-HJ-NP-TV-XZb-df-hj-np-tv-xzбвгджзклмнпрстфхцчшщ][b-df-hj-np-tv-xzбвгджзклмнпрстфхцчшщ]{0,3}"
)
_WORD_START = "(?:^|[ \n(\\[._])"
_SENTENCE_START = "(?:The|This|It|They|He|She|We|You|There|Der|Die|Das|Es|Sie|Il|Elle|Он|Она|Это) "

_SPACING = (
    ("\r\n", " \n"),
    ("[\r\x0b\x0c\x85\u2028\u2029]", "\n"),
    ("[\\x00-\x09\x0e-\x1d\x1f\xa0\u1680\u2000-\u200b\u202f\u205f\u3000\ufeff]", " "),
    (f"[^ \n{CONTEXT_SEPARATOR}]([ \n]*){CONTEXT_SEPARATOR}", f"{chr(CONTEXT_END)}\\1\n"),
    (CONTEXT_SEPARATOR, "\n"),
)
_MARKDOWN_HEADINGS = (
    ("(?m)^(# [^\n]*)[^\n\x01]$", f"\\1{chr(HEADING_1)}"),
    ("(?m)^(## [^\n]*)[^\n\x01]$", f"\\1{chr(HEADING_2)}"),
    ("(?m)^(#{3,6} [^\n]*)[^\n\x01]$", f"\\1{chr(HEADING)}"),
    (f"(?m)^(\\*\\*[^\n*]*[^\n*{_STOPS}。:：]\\*)\\*( *)$", f"\\1{chr(HEADING)}\\2"),
)
# A line was only wrapped if the next goes on in lower case, or if it stops at a comma or at full width in mid-sentence.
_WRAPS = (
    (f"([^{_ENDED} ] {{0,3}})\n\n( {{0,40}}[{_LOWER}][^.)])", r"\1  \2"),
    (f"([^{_ENDED} ] {{0,3}}|[:：] {{0,3}})\n( {{0,40}}[{_LOWER}][^.)])", r"\1 \2"),
    (
        f"([,，、،] {{0,3}}|[^\n]{{44}}[^{_ENDED}{_CLOSERS} ] {{0,3}})\n"
        f"( {{0,40}}(?:[^{_BULLET_MARKS}#|\n 0-9]|[0-9]{{1,9}}[^0-9.)、]))",
        r"\1 \2",
    ),
    (f"([^\n]{{15}}[{_UNSPACED}] ?)\n( {{0,40}}[{_UNSPACED}])", r"\1 \2"),
)
_LISTS = (
    (f"(?m)^( ?{BULLET}[^\n]*)[^\n\x01](\n+  +{BULLET})", f"\\1{chr(INNER_LEAD_IN)}\\2"),
    (f"(?m)^(  +{BULLET}[^\n]*)[^\n\x01](\n+ ?[^ \n])", f"\\1{chr(INNER_END)}\\2"),
    ("(?m)[:：](\\*{0,2} {0,4})$", f"{chr(LEAD_IN)}\\1"),
    # A lead-in's list is the bullets after it, or else the short lines with no stop, or else the next paragraph.
    (
        f"(?m)({_LEAD_IN}(?: *{BULLET}{_LINE}*\n(?: *\n){{0,3}})* *{BULLET}{_LINE}*){_LINE}$"
        f"|({_LEAD_IN}(?:[^{_ENDED}]{{1,80}}\n)+[^{_ENDED}]{{1,80}})[^{_ENDED}]$"
        f"|({_LEAD_IN}(?:{_LINE}+\n){{0,9}}{_LINE}*){_LINE}$",
        f"\\1\\2\\3{chr(LIST_END)}",
    ),
)
_SENTENCE_ENDS = (
    # An abbreviation loses its full stop. Twice, since one may follow another.
    *[(f"({_WORD_START}(?:{_INITIALS}|{_BEFORE_A_NAME}))\\.", r"\1_")] * 2,
    (f"({_WORD_START}(?:{_BEFORE_A_NUMBER}))\\.( [0-9$€£])", r"\1_\2"),
    (f"_( {_SENTENCE_START})", r".\1"),
    # So does the number of a list's item, and a German ordinal.
    (
        "(?m)(^[ *#]{0,9}[0-9]{1,2}|(?:^| )(?i:[aiz]u?[mr]|vom|bis|ab|seit|d[aei][emnrs]|jede[mnr]) [0-9]{1,3})\\.",
        r"\1_",
    ),
    (
        "([0-9])\\.( (?:Januar|Februar|März|April|Mai|Ju[nl]i|August|September|Oktober|November|Dezember)[ .,])",
        r"\1_\2",
    ),
    # A citation mark after the stop belongs to the sentence before it.
    (
        f"([{_STOPS}][{_CLOSERS}¹²³⁰-⁹]{{0,3}}(?: ?\\[[^\\]\n]{{1,9}}\\]){{0,5}} {{0,3}}) ([^ {_LOWER}\\[]|\\[[^0-9])",
        "\\1\n\\2",
    ),
    (f"([{_LOWER}]{{5}}[.!?]) ([{_LOWER}])", "\\1\n\\2"),
    (f"[。！？]([{_CLOSERS}]{{0,3}})", "\\1\n"),
    # Thai and Lao end a sentence with a space.
    ("([\u0e00-\u0eff]{24}) ([\u0e00-\u0eff])", "\\1\n\\2"),
    # A script without spaces has few characters to a token, so a long stretch of it is ended sooner.
    ("([^ \n]{119})[^ \n\x01-\x08]", "\\1\n"),
)


class Sentences(NamedTuple):
    """Each field is [sentences]."""

    texts: Vector
    starts: Vector
    ends: Vector
    kinds: Vector
    # The number of the sentence's context.
    contexts: Vector

    def only(self, xp: Arrays, keep: Vector) -> "Sentences":
        return Sentences(*(xp.take(each, xp.flatnonzero(keep)) for each in self))


class Outline(NamedTuple):
    # For each kind of title, the number of the one over each sentence, or else the sentence's own. [kinds, sentences]
    titles: Vector
    # Whether the sentence stands over another.
    is_title: Vector
    # A number that changes with each heading and context.
    sections: Vector


def _rules(longest_heading: int) -> Rewrites:
    # A heading is a short line with no stop, above prose, a list or a line such as "Weight: 2 kg".
    heading = (
        f"(?m)^([^{_BULLET_MARKS} {_ENDED}][^{_ENDED}]{{0,{longest_heading}}})[^{_ENDED}]"
        f"(\n(?: *\n){{0,3}}(?: *{BULLET}|[^\n\x02-\x04]*[{_STOPS}。！？:：\x01\x06]))"
    )
    return (*_SPACING, *_MARKDOWN_HEADINGS, *_WRAPS, *_LISTS, (heading, f"\\1{chr(HEADING)}\\2"), *_SENTENCE_ENDS)


def is_one_sentence(xp: Arrays, texts: Vector) -> Vector:
    return xp.matches(xp.rewrite(texts, _rules(1)), "[ \n]*(?:[^ \n][^\n]*(?:\n[ \n]*)?)?")


def split_sentences(xp: Arrays, text: Any, shortest: int, longest: int, longest_heading: int) -> Sentences:
    """A short sentence joins the next, unless it has a kind, and a long one ends at a space. Lengths are characters."""
    pattern = (
        f"(?s)[^\x01-\x08]{{0,{shortest}}}[\x01-\x08][^\n]*\n|.{{{shortest},{longest}}}?\n|.{{0,{longest}}}\n"
        f"|.{{1,{longest}}} |.{{1,{longest}}}"
    )
    marked = xp.pieces(xp.rewrite(xp.vector(text), _rules(longest_heading)) + "\n", pattern)[0]
    kinds = xp.numbers(marked) * 0 + PLAIN
    for kind in reversed(range(1, PLAIN)):
        kinds = xp.where(xp.matches(marked, f"(?s)[^{chr(kind)}]*{chr(kind)}.*"), kind, kinds)
    lengths, is_last = xp.lengths(marked), xp.ints(kinds == CONTEXT_END)
    ends = xp.cumsum(lengths)
    from_start = xp.rewrite(xp.cut(text + "\n", ends - lengths, ends), [(f"^[{SPACES}]+", "")])
    texts = xp.rewrite(from_start, [(f"([^{SPACES}])[{SPACES}]+\\Z", r"\1")])
    starts = ends - xp.lengths(from_start)
    found = Sentences(texts, starts, starts + xp.lengths(texts), kinds, xp.cumsum(is_last) - is_last)
    return found.only(xp, texts != "")


def outline(xp: Arrays, sentences: Sentences) -> Outline:
    kinds, contexts, own = sentences.kinds, sentences.contexts, xp.numbers(sentences.kinds)
    is_heading = (kinds >= HEADING_1) & (kinds <= HEADING)
    titles, under = [], own * 0
    for kind in _TITLES:
        ends = xp.ints(kinds <= kind)
        latest = xp.take(xp.concatenate([own[:1], xp.flatnonzero(kinds <= kind)]), xp.cumsum(ends) - ends)
        replaces = (is_heading | (kinds == LEAD_IN) | (kinds == INNER_LEAD_IN)) & (kinds <= kind)
        is_under = (xp.take(kinds, latest) == kind) & (xp.take(contexts, latest) == contexts) & ~replaces
        titles.append(xp.where(is_under, latest, own))
        under += xp.sums(xp.ints(is_under), latest, xp.count(own))
    return Outline(xp.stack(titles), under > 0, contexts + xp.cumsum(xp.ints(is_heading)))
