"""Which name stands for which role, in a file's header or a request's row. No pandas, since the server uses it."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from pct_tf.data.options import ReadOptions
from pct_tf.errors import option

# A file may have names from several groups of a role, and the earliest group wins. Two from one group are ambiguous.
_NAMES = {
    "premise": ["premise premises", "sentence1 sentencea sent1 s1 texta text1 question1"],
    "hypothesis": ["hypothesis hypotheses hypo", "sentence2 sentenceb sent2 s2 textb text2 question2"],
    "label": [
        "label labels goldlabel gold",
        "class isduplicate",
        "labeltext labelname",
        "accept supported issupported",
    ],
    "language": ["hypothesislanguage hypothesislang language2 lang2", "language lang", "languagecode langcode locale"],
    "premise_language": ["premiselanguage premiselang language1 lang1"],
    "id": ["pairid", "id", "idx uid"],
    "question": ["question", "userinput", "query", "input"],
}
_SOURCES = (
    "evidence evidences context contexts retrievedcontexts retrievalcontext passage passages document documents doc "
    "knowledge"
)
_ANSWERS = "claim answer response actualoutput"
# Well-known data sets' names for premise, hypothesis and label. Each is too common a word to count without the others.
_LAYOUTS = [
    ("1string", "2string", "quality"),  # MRPC
    ("sentencea", "sentenceb", "entailmentjudgment entailmentlabel"),  # SICK
    ("premise", "hypothesis", "entailmentjudgment"),  # ASSIN
    ("context", "hypothesis", ""),  # ANLI
    ("passage", "question", "answer"),  # BoolQ
    (_SOURCES, _ANSWERS, ""),  # VitaminC, and what retrieval and fact-checking tools save
    ("question", "sentence", ""),  # QNLI
    ("question", "answer", ""),  # WikiQA
]
GROUPS = {role: [set(group.split()) for group in groups] for role, groups in _NAMES.items()}
PAIR_ROLES = ("premise", "hypothesis", "label")
# Where retrieval tools keep a passage's text.
PASSAGE_KEYS = ("text", "content", "page_content", "evidence", "passage", "snippet", "chunk")


def naming_advice() -> str:
    return "Name the columns with {}, {} and {}".format(*(option(f"{role}_column") for role in PAIR_ROLES))


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def is_of_answers(premise: str, hypothesis: str) -> bool:
    """Whether these names say that the hypothesis is a claim or an answer, to be checked against its sources."""
    first, second = (plain_name(name.rpartition(".")[2]) for name in (premise, hypothesis))
    return second in _ANSWERS.split() and first != "question"


def asked_name(role: str, options: ReadOptions) -> str | None:
    name = getattr(options, f"{role}_column")
    return None if name is None else str(name)


def role_matches(role: str, names: Sequence[object], options: ReadOptions) -> list[int]:
    """List the positions whose names may stand for the role."""
    asked = asked_name(role, options)
    if asked is not None and (exact := [index for index, name in enumerate(names) if name == asked]):
        return exact
    spellings = [[plain_name(name) for name in names]]
    if asked is None and (known := _trained_match(role, spellings[0], options.trained_columns)):
        return known
    if any("." in str(name) for name in names) and _may_be_nested(role, names, options):
        spellings.append([plain_name(str(name).rpartition(".")[2]) for name in names])
    for plain in spellings:
        usual = [*GROUPS[role], _layout_names(role, set(plain), options)]
        for group in usual if asked is None else [{plain_name(asked)} - {""}]:
            if found := [index for index, name in enumerate(plain) if name in group]:
                return found
    return []


def _trained_match(role: str, plain: list[str], trained: Mapping[str, str]) -> list[int]:
    """The names of a run's training file count where both of its texts' names are found."""
    if role not in trained or not all(plain_name(trained[each]) in plain for each in PAIR_ROLES[:2]):
        return []
    return [index for index, name in enumerate(plain) if name == plain_name(trained[role])]


def _may_be_nested(role: str, names: Sequence[object], options: ReadOptions) -> bool:
    """Whether a role may go by the last part of a name, as in data.premise. Beside flat texts, user.lang is no role."""
    if (asked := asked_name(role, options)) is not None:
        return not asked.isdecimal()
    if role in PAIR_ROLES[:2]:
        return True
    return role != "id" and any("." in str(names[index]) for index in role_matches("premise", names, options))


def _layout_names(role: str, present: set[str], options: ReadOptions) -> set[str]:
    """Gather a role's names from every layout that fits. Where they differ, the file has two readings."""
    names: set[str] = set()
    for layout in _LAYOUTS:
        own = {each: present & set(group.split()) for each, group in zip(PAIR_ROLES, layout, strict=True)}
        is_of_sources = layout[0] == _SOURCES
        for each in PAIR_ROLES[:2]:
            if (asked := asked_name(each, options)) and not asked.isdecimal():
                # Any column that the user names can be a claim's source, or a source's claim.
                own[each] = {plain_name(asked)} if is_of_sources or plain_name(asked) in own[each] else set()
        if own["premise"] and own["hypothesis"] - own["premise"]:
            names |= own.get(role, set())
            if is_of_sources or (own["label"] and not any(present & group for group in GROUPS["label"])):
                break  # so BoolQ's answer is a label, and a question beside a source is no premise
    return names


def is_header(cells: Sequence[object], options: ReadOptions, every_role: bool = False) -> bool:
    """Whether a row names both texts and, with `every_role`, each column that was asked for by name."""
    roles = [role for role in GROUPS if role in PAIR_ROLES[:2] or (every_role and asked_name(role, options))]
    roles = [role for role in roles if not (asked_name(role, options) or "").isdecimal()]
    return len(cells) > 1 and bool(roles) and all(role_matches(role, cells, options) for role in roles)


def passage_of(item: object) -> object:
    """Take the text out of a passage that is a record. Any other item comes back as it is."""
    if not isinstance(item, dict):
        return item
    if keys := [key for key in PASSAGE_KEYS if key in item]:
        return item[keys[0]]
    found = ", ".join(map(repr, list(item)[:8]))
    raise TypeError(f"a record with the keys {found}. Keep its text under one of {', '.join(PASSAGE_KEYS)}")
