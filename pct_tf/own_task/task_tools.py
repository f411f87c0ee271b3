"""Writing a first task file from a data file, and checking one against a tokenizer. No TensorFlow."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from pct_tf.backbone.tokenizer import Tokenizer
from pct_tf.errors import InputError
from pct_tf.pct.questions import make_preprocessor
from pct_tf.tasks.task import LabelWord, Prompt, Task

_NEW_TASK = """\
# A pct-tf task. After any change, run: pct task check THIS_FILE
format_version = 2
name = {name}
# The language of the training pairs. Its template also asks every language that has none.
source_language = {language}
# Probabilities come in this order, and the labels 0, 1, ... in a file stand for these.
labels = [{labels}]

# The word that the model should put at {{mask}} for each label. Each must be one piece of the model's vocabulary.
# Few pairs go furthest when the filled template reads naturally, as it does with Yes, No, Maybe, Also or But.
# A list of synonyms and translations, such as ["Yes", "So", "Oui", "Ja"], goes further than one word.
[words]
{words}

# {{premise}}, {{hypothesis}} and {{mask}} each stand once in a template; {{sep}} is the model's sentence separator.
# A template with no words of its own serves every language. With the mask between the sentences, the few-shot recipe
# also weighs how well their tokens match.
[templates]
{language} = "{{premise}} {{mask}}, {{hypothesis}}"
# With worded templates in two or more languages, PCT asks each pair in two of them, and makes the answers agree:
# en = "{{premise}}{{sep}}Question: {{hypothesis}}? Answer: {{mask}}"
# it = "{{premise}}{{sep}}Domanda: {{hypothesis}}? Risposta: {{mask}}"
"""
# Words that can open a sentence, for labels that the vocabulary has no piece for.
_SPARE_WORDS = (
    "Yes No Maybe Also But So And Or Then Now Because However Well Still Yet Thus Instead Here There Again Indeed "
    "Perhaps Plus Next First Later Finally Today Only Even Just Sometimes Meanwhile Therefore"
)
_NEGATIVE = re.compile(r"(?i)(.*[\W_])?(no|not|non|never)([\W_]|$)|un|dis|non")


def new_task_text(name: str, labels: Sequence[str], language: str, tokenizer: Tokenizer) -> str:
    """A commented task file that trains as it stands."""
    if len(labels) < 2:
        raise InputError(f"a task needs two or more labels, and the file has {len(labels)}.")
    taken: set[int | None] = {None}
    lines = {}
    # Negative labels choose first, so that one of them gets "No".
    for label in sorted(labels, key=lambda label: not _NEGATIVE.match(label)):
        # One word of several seldom means what the label does.
        own = [label.capitalize(), label.lower()] if re.fullmatch(r"[^\W_]+", label) else []
        spare = [*(["No", "But"] if _NEGATIVE.match(label) else []), *_SPARE_WORDS.split(), *map(str, range(1000))]
        word = next(word for word in own + spare if tokenizer.single_id(LabelWord(word)) not in taken)
        taken.add(tokenizer.single_id(LabelWord(word)))
        remark = "" if word in own else "  # the label is no single piece: check that this word means it"
        lines[label] = f"{_quoted(label)} = {_quoted(word)}{remark}"
    return _NEW_TASK.format(
        name=_quoted(name),
        language=_quoted(language),
        labels=", ".join(map(_quoted, labels)),
        words="\n".join(map(lines.__getitem__, labels)),
    )


def check_prompt(task: Task, prompt: Prompt, tokenizer: Tokenizer, max_length: int) -> tuple[list[str], list[str]]:
    """Lines that show the label words and the templates as the model sees them, and everything that is wrong."""
    if not prompt.words:
        return [f"labels: {', '.join(task.labels)}. With no words and templates, it serves the methods nli and ft."], []
    lines, problems = [], []
    for label, words in zip(task.labels, prompt.words, strict=True):
        tokens = []
        for word in tokenizer.adapted_words(words):
            try:
                tokens.append(tokenizer.label_id(label, word))
            except InputError as error:
                problems.append(str(error))
        if tokens:
            lines.append(f"{label} -> {', '.join(f'{tokenizer.piece(token)} ({token})' for token in tokens)}")
    try:
        if not problems:
            tokenizer.label_ids(task.labels, prompt.words)
    except InputError as error:
        problems.append(str(error))

    pair = ("A man plays a guitar.", "A person makes music.")
    for language, template in prompt.templates.items():
        lines.append(f"{language}: {template.fill(*pair)}")
        try:
            preprocessor = make_preprocessor(
                tokenizer, replace(prompt, templates={language: template}), language, max_length
            )
        except InputError as error:
            problems.append(str(error))
            continue
        lines.append(
            "    " + " ".join(map(tokenizer.piece, preprocessor.question(tokenizer.encode, *pair, language).ids))
        )
        if any(tokenizer.special.unknown in segment.get("ids", ()) for segment in preprocessor.templates[language]):
            shown = tokenizer.piece(tokenizer.special.unknown)
            problems.append(
                f"the template for {language} has characters that the model does not know, shown as {shown}."
            )
    return lines, problems


def _quoted(text: str) -> str:
    # A JSON string is a TOML string, but for the delete character.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
