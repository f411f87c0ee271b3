"""Task files: TOML in, a checked Task out, and back."""

import math
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import tomli_w

from pct_tf.errors import InputError, unknown
from pct_tf.storage import check_format_version
from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.task import DEFAULT_PROMPT, LabelWord, Prompt, Task
from pct_tf.tasks.template import PLAIN_PAIR, Template

# Version 2 may leave out `words` and `templates`.
FORMAT_VERSION = 2
BUILT_IN = ("xnli", "pawsx")
TaskSource = str | Path | Mapping[str, Any] | Task

_PROMPT_KEYS: dict[str, type] = {"templates": dict, "words": dict, "strip_final_punctuation": bool}
_TASK_KEYS: dict[str, type] = {
    "format_version": int,
    "extends": str,
    "name": str,
    "benchmark": str,
    "source_language": str,
    "labels": list,
    "label_aliases": dict,
    "template_weights": dict,
    "prompts": dict,
    **_PROMPT_KEYS,
}
_KINDS = {dict: "a table", list: "a list", str: "text", int: "a whole number", bool: "true or false"}


def load_task(source: TaskSource) -> Task:
    """Load a built-in task by name, a task file by path, or a dict with a task file's keys."""
    if isinstance(source, Task):
        return source
    if isinstance(source, Mapping):
        try:
            # Through TOML, so that it holds nothing that a run could not store.
            content = tomllib.loads(tomli_w.dumps(source))
        except TypeError as error:
            raise InputError(
                f"the task must hold only text, numbers, lists and dicts with text keys: {error}."
            ) from None
        return _checked(content, "task", "the task")
    if source in BUILT_IN:
        return _built_in_task(str(source))
    path = Path(source)
    if not path.is_file():
        raise InputError(f"task {str(source)!r} is neither a file nor one of the built-in {', '.join(BUILT_IN)}.")
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    return _checked(content, path.stem, path)


def _checked(content: dict[str, Any], default_name: str, source: object) -> Task:
    check_format_version(content.get("format_version", 1), FORMAT_VERSION, source)
    try:
        _check_keys(content, _TASK_KEYS)
        if "extends" in content:
            return _task(_extend(_built_in(content["extends"]), content))
        return _task({"name": default_name, **content})
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def task_to_toml(task: Task) -> str:
    """A file that stands alone and loads as the same task."""

    def table(prompt: Prompt) -> dict[str, Any]:
        lists = [[{"piece": word.text} if word.exact else word.text for word in own] for own in prompt.words]
        words = [own[0] if len(own) == 1 else own for own in lists]
        return {
            "strip_final_punctuation": prompt.strip_final_punctuation,
            "words": dict(zip(task.labels, words, strict=True)),
            "templates": {language: str(template) for language, template in prompt.templates.items()},
        }

    content = {
        "format_version": FORMAT_VERSION,
        "name": task.name,
        "benchmark": task.benchmark,
        "source_language": task.source_language,
        "labels": list(task.labels),
        "label_aliases": dict(task.label_aliases),
        **(table(task.prompt()) if task.has_prompt else {}),
        "template_weights": dict(task.template_weights),
        "prompts": {name: table(prompt) for name, prompt in task.prompts.items() if name != DEFAULT_PROMPT},
    }
    return tomli_w.dumps({key: value for key, value in content.items() if value not in (None, {})})


@cache
def _built_in_task(name: str) -> Task:
    return _task(_built_in(name))


def _built_in(name: str) -> dict[str, Any]:
    if name not in BUILT_IN:
        raise unknown("built-in task", name, BUILT_IN)
    return tomllib.loads(resources.files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


def _extend(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _extend(base[key], value) if both_tables else value
    return merged


def _check_keys(table: dict[str, Any], kinds: dict[str, type]) -> None:
    for key, value in table.items():
        if key not in kinds:
            raise unknown("key", key, kinds)
        if not isinstance(value, kinds[key]):
            raise InputError(f"{key} must be {_KINDS[kinds[key]]}, not {value!r}.")


def _task(content: dict[str, Any]) -> Task:
    labels = _labels(content.get("labels", []))
    source_language = normalize_language(content.get("source_language", "en"))
    if content.keys() & {"words", "templates", "prompts"}:
        default = _prompt(content, labels, source_language, None)
    else:
        default = Prompt({source_language: PLAIN_PAIR}, words=())
    prompts = {DEFAULT_PROMPT: default}
    for name, table in content.get("prompts", {}).items():
        if name == DEFAULT_PROMPT or not isinstance(table, dict):
            raise InputError(f"prompts.{name} must be a table with another name than {DEFAULT_PROMPT!r}.")
        try:
            _check_keys(table, {**_PROMPT_KEYS, "inherit_templates": bool})
            prompts[name] = _prompt(table, labels, source_language, default)
        except InputError as error:
            raise InputError(f"prompts.{name}: {error}") from error
    aliases = {alias.strip().casefold(): label for alias, label in content.get("label_aliases", {}).items()}
    for label in aliases.values():
        if label not in labels:
            raise unknown("label in label_aliases:", label, labels)
    weights = {normalize_language(code): weight for code, weight in content.get("template_weights", {}).items()}
    for language, weight in weights.items():
        if not isinstance(weight, int | float) or not 0 < weight < math.inf:
            raise InputError(f"template_weights.{language} must be a number above 0, not {weight!r}.")
    benchmark = content.get("benchmark")
    if benchmark is not None and benchmark not in BUILT_IN:
        raise unknown("benchmark", benchmark, BUILT_IN)
    return Task(content["name"], labels, source_language, prompts, benchmark, aliases, weights)


def _labels(labels: list[Any]) -> tuple[str, ...]:
    if len(labels) < 2 or not all(isinstance(label, str) and label.strip() for label in labels):
        raise InputError(f'labels must list two or more names in quotes, such as ["yes", "no"], not {labels!r}.')
    if len({label.strip().casefold() for label in labels}) < len(labels):
        raise InputError(f"labels must differ in more than letter case and spaces: {labels!r}.")
    return tuple(labels)


def _prompt(table: dict[str, Any], labels: tuple[str, ...], source_language: str, default: Prompt | None) -> Prompt:
    templates = dict(default.templates) if default and table.get("inherit_templates") else {}
    for code, text in table.get("templates", {}).items():
        if not isinstance(text, str):
            raise InputError(f"the template for {code} must be text, not {text!r}.")
        try:
            templates[normalize_language(code)] = Template.parse(text)
        except InputError as error:
            raise InputError(f"the template for {code} is wrong: {error}") from error
    if source_language not in templates:
        raise InputError(f"there is no template for the source language. Add templates.{source_language}.")
    words = default.words if default and "words" not in table else _words(table.get("words", {}), labels)
    return Prompt(templates, words, table.get("strip_final_punctuation", False))


def _words(table: dict[str, Any], labels: tuple[str, ...]) -> tuple[tuple[LabelWord, ...], ...]:
    for label in table:
        if label not in labels:
            raise unknown("label in words:", label, labels)
    values = [table.get(label) for label in labels]
    lists = [value if isinstance(value, list) and value else [value] for value in values]
    return tuple(tuple(_word(label, value) for value in own) for label, own in zip(labels, lists, strict=True))


def _word(label: str, value: Any) -> LabelWord:
    match value:
        case str(word) if word.strip():
            return LabelWord(word.strip())
        case {"piece": str(piece), **rest} if not rest:
            return LabelWord(piece, exact=True)
    found = "none" if value is None else repr(value)
    raise InputError(
        f'words needs "a word", {{ piece = "..." }} or a list of them for the label {label!r}; found {found}.'
    )
