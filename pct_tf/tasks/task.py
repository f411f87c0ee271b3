"""A task: its labels, and one or more ways to ask for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pct_tf.errors import unknown
from pct_tf.tasks.template import Placeholder, Template

DEFAULT_PROMPT = "default"
# What NLI models and fact checkers call the labels of a supported and of a contradicted claim.
SUPPORT = {"entailment", "entailed", "entails", "supported", "supports", "consistent"}
CONTRADICTION = {"contradiction", "contradicted", "contradicts", "refuted", "refutes"}


@dataclass(frozen=True)
class LabelWord:
    """A word as it stands after a space or, with `exact`, a piece of the vocabulary as it is spelled there."""

    text: str
    exact: bool = False


@dataclass(frozen=True)
class Prompt:
    """One way to ask: a template for each language, and the verbalizer, each label's words in the task's order."""

    templates: Mapping[str, Template]
    words: tuple[tuple[LabelWord, ...], ...]
    strip_final_punctuation: bool = False

    @property
    def soft_tokens(self) -> int:
        return max(template.items.count(Placeholder.SOFT) for template in self.templates.values())

    @property
    def masks_between_sentences(self) -> bool:
        placeholders = (Placeholder.PREMISE, Placeholder.MASK, Placeholder.HYPOTHESIS)
        orders = [[item for item in template.items if item in placeholders] for template in self.templates.values()]
        return all(order[1] is Placeholder.MASK for order in orders)


@dataclass(frozen=True)
class Task:
    name: str
    labels: tuple[str, ...]
    source_language: str
    prompts: Mapping[str, Prompt]
    # The built-in task whose data `--data-dir` reads: "xnli", "pawsx" or None.
    benchmark: str | None = None
    # Other spellings of a label, in lower case, each with the label that it stands for.
    label_aliases: Mapping[str, str] = field(default_factory=dict)
    # For proportional and inverse template sampling.
    template_weights: Mapping[str, float] = field(default_factory=dict)
    # By role, the column names of the file that a run was trained on. They are no part of a task file.
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def has_prompt(self) -> bool:
        """False for a task that is only a list of labels, which serves every method with no mask."""
        return bool(self.prompt().words)

    def prompt(self, name: str = DEFAULT_PROMPT) -> Prompt:
        if name not in self.prompts:
            raise unknown(f"prompt of task {self.name}:", name, self.prompts)
        return self.prompts[name]
