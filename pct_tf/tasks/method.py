"""A method as a value. Ours and a user's are the same kind of thing."""

import json
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pct_tf.errors import InputError, unknown


@dataclass(frozen=True)
class Method:
    """A way to train, under its own name: `Method("js", JSModel, {"scale": 8.0})`.

    `model` is a subclass of `PCTModel`. `settings` are JSON values, which its constructor gets as keyword arguments
    and the run stores. With `cross_lingual`, as in PCT, a training pair is also asked in a second language's
    template, and a test pair in its own language's; without, as in DP, every pair is asked once, in the source's.
    """

    name: str
    model: type | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    cross_lingual: bool = True

    # The rest is for the package itself.
    # A user's class is known by this name, also where a run is opened without it.
    class_name: str = ""
    # A digest of that class's code. Empty in a run of format version 1 or 2.
    code: str = ""
    # "masked-lm", "classifier" or "read-out" for a transformer; "bilstm" or "attention" over word vectors.
    kind: str = "masked-lm"
    # The prompt to use, "soft" or "mixed". Soft tokens are inserted if it has none.
    prompt: str | None = None
    # Its default presets for a small file and for many pairs, where they are not PCT's.
    fewshot_preset: str | None = None
    fullshot_preset: str | None = None
    description: str = "a variant of PCT (Qi et al. 2022)"

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w.+-]{0,39}", self.name):
            raise InputError(f"a method's name is up to 40 letters, digits and the marks _ . + -, not {self.name!r}.")
        if self.model is None:
            return
        if not isinstance(self.model, type):
            raise InputError(f"the method {self.name} needs a subclass of pct_tf.PCTModel, not an instance of one.")
        if self.name.lower() in METHODS:
            raise InputError(f"{self.name!r} is the name of a built-in method. Give yours a name of its own.")
        try:
            # As a run will read them back, so that a resumed run gets the very same values.
            object.__setattr__(self, "settings", json.loads(json.dumps(dict(self.settings), allow_nan=False)))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the settings of the method {self.name} must be a dict of JSON values: {error}."
            ) from None
        object.__setattr__(self, "class_name", self.model.__name__)

    @property
    def is_lexical(self) -> bool:
        return self.kind in ("bilstm", "attention")

    @property
    def is_pct_or_cloze(self) -> bool:
        """These two are one model. A run's settings decide which name it gets: see `presets.with_true_name`."""
        return self.name in ("pct", "cloze") and not self.class_name

    @property
    def has_mask(self) -> bool:
        return self.kind == "masked-lm"

    @property
    def reads_out(self) -> bool:
        """Whether it starts from a trained classifier, and reads the task's labels from that one's answer."""
        return self.kind == "read-out"

    @property
    def summary(self) -> str:
        own = f" (class {self.class_name}, settings {json.dumps(self.settings)})" if self.class_name else ""
        return f"the method {self.name}{own}"

    def to_record(self) -> dict[str, Any] | None:
        """What a run stores of a user's method beside its name. It never names a module."""
        if not self.class_name:
            return None
        record = {"class": self.class_name, "settings": self.settings, "cross_lingual": self.cross_lingual}
        return record | ({"code": self.code} if self.code else {})

    def is_same(self, other: "Method") -> bool:
        """Whether the two have the same name, class and settings. Their code may differ."""
        return all(
            getattr(self, key) == getattr(other, key) for key in ("name", "class_name", "settings", "cross_lingual")
        )

    @classmethod
    def from_record(cls, name: str, record: Mapping[str, Any]) -> "Method":
        """A user's method without its class."""
        known = {
            "cross_lingual": record["cross_lingual"],
            "class_name": record["class"],
            "code": record.get("code", ""),
        }
        return cls(name, None, record["settings"], **known)


def _baseline(name: str, description: str, **traits: Any) -> Method:
    return Method(name, cross_lingual=False, fewshot_preset=f"{name}-fewshot", description=description, **traits)


METHODS = {
    method.name: method
    for method in (
        Method("pct", description="prompt learning from cross-lingual templates (PCT; Qi et al. 2022)"),
        Method("cloze", description="a cloze question, and no KL term"),
        _baseline("ft", "plain fine-tuning with a classification head", kind="classifier"),
        _baseline("dp", "a discrete prompt (Zhao and Schütze 2021)"),
        _baseline("sp", "a soft prompt (Zhao and Schütze 2021)", prompt="soft"),
        _baseline("mp", "a mixed prompt (Zhao and Schütze 2021)", prompt="mixed"),
        Method(
            "nli",
            cross_lingual=False,
            kind="read-out",
            fewshot_preset="nli",
            fullshot_preset="nli",
            description="a linear read-out of an NLI model",
        ),
        *(
            Method(name, kind=name, fewshot_preset=name, fullshot_preset=name, description=description)
            for name, description in (("bilstm", "a BiLSTM"), ("attention", "attention over word vectors"))
        ),
    )
}
# Those that Qi et al. compare.
PAPER_METHODS = ("pct", "ft", "dp", "sp", "mp")
TRANSFORMER_METHODS = (*PAPER_METHODS, "cloze")
LEXICAL_METHODS = tuple(name for name, method in METHODS.items() if method.is_lexical)


def as_method(value: object) -> Method:
    """A built-in method by its name, or a user's as it is."""
    if isinstance(value, Method):
        if not value.class_name and value != METHODS.get(value.name):
            raise InputError(f"the method {value.name} needs its model: Method({value.name!r}, YOUR_SUBCLASS).")
        return value
    if not isinstance(value, str):
        raise InputError(f"a method is a name, or pct_tf.Method(NAME, YOUR_SUBCLASS), not {value!r}.")
    if value not in METHODS:
        raise unknown("method", value, [*METHODS, "MODULE:NAME for your own"])
    return METHODS[value]
