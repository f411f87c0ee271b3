"""A prompt as flat values, and the ways in which a user's task changes a built-in one."""

from typing import Any

from pct_tf.tasks.task import DEFAULT_PROMPT, Task
from pct_tf.tasks.task_file import load_task


def prompt_values(task: Task, name: str) -> dict[str, Any]:
    """List all that decides how a prompt asks, under the keys of a task file. An exact piece stands in brackets."""
    prompt = task.prompt(name)
    words = [" ".join(f"[{word.text}]" if word.exact else word.text for word in own) for own in prompt.words]
    return {
        **{f"templates.{language}": str(template) for language, template in prompt.templates.items()},
        **{f"words.{label}": own for label, own in zip(task.labels, words, strict=False)},
        "strip_final_punctuation": prompt.strip_final_punctuation,
        "source_language": task.source_language,
    }


def edited_keys(task: Task, name: str) -> list[str]:
    """List the keys of `prompt_values` that differ from those of the task's benchmark, if that has such a prompt."""
    ours, theirs = prompt_values(task, name), _built_in_values(task, name)
    return [key for key in ours | theirs if theirs and ours.get(key) != theirs.get(key)]


def passes_over_edits(task: Task, name: str) -> bool:
    """Whether this prompt is still the built-in one, though the user has rewritten the default templates or words."""
    if not (built_in := _built_in_values(task, name)):
        return False
    default, values = prompt_values(task, DEFAULT_PROMPT), prompt_values(task, name)
    # A language that was only added rewrites nothing, and a value that this prompt inherits is not passed over.
    rewritten = set(edited_keys(task, DEFAULT_PROMPT)) & _built_in_values(task, DEFAULT_PROMPT).keys()
    ignored = [key for key in rewritten if values.get(key) != default.get(key)]
    own_edits = [key for key in edited_keys(task, name) if key in built_in and values.get(key) != default.get(key)]
    return bool(ignored) and not own_edits


def _built_in_values(task: Task, name: str) -> dict[str, Any]:
    built_in = load_task(task.benchmark) if task.benchmark else None
    return prompt_values(built_in, name) if built_in and name in built_in.prompts else {}
