"""`Settings` decide what a run learns. `Execution` decides only how that is computed."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pct_tf.errors import InputError, option, unknown
from pct_tf.tasks.method import METHODS, Method, as_method

DEFAULT_MODEL = "FacebookAI/xlm-roberta-base"
NLI_MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
PIECE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# With fewer pairs of a language, their chance mix of labels outweighs the bias that is being measured.
FEWEST_CALIBRATION_PAIRS = 20
# Only presets need these, so they have no flag.
PRESET_ONLY = (
    "hold_out",
    "final_rate",
    "recut_batches",
    "balance_labels",
    "auto_bfloat16",
    "freeze_layers",
    "fit_match_share",
    "fine_tune_below",
    "matching",
)


def _field(default: Any, meaning: str, **limits: Any) -> Any:
    """`limits`: `choices`, and the bounds `least`, `above`, `most` and `below`. A field's flag is made from these."""
    return dataclasses.field(default=default, metadata={"help": meaning, **limits})


@dataclass(frozen=True)
class Settings:
    method: Method = _field(METHODS["pct"], f"what to train: {', '.join(METHODS)}, or MODULE:NAME of your own Method")
    model: str = _field(
        DEFAULT_MODEL, "an XLM-R, DeBERTa or BERT checkpoint: a folder, a run, or a hub name with any @revision"
    )
    continue_from: str | None = _field(None, "start from this trained run's weights and settings")
    seed: int = _field(
        1, "decides the order of pairs, the templates drawn, dropout and new weights", least=0, below=2**24
    )

    shots: int | None = _field(None, "train on this many pairs of each label", least=1)
    max_train: int | None = _field(None, "train on a seeded sample of this many pairs", least=1)
    train_languages: tuple[str, ...] = _field(
        (), "the benchmark's languages to train on, or `all` (default: the source)"
    )
    corpus: str | None = _field(
        None, "train on this English corpus in place of the task's", choices=("snli", "multinli")
    )
    scenario: str | None = _field(
        None, "train on the benchmark's dev split in this scenario", choices=("transfer", "translate-test", "cross")
    )
    dev_share: float = _field(0.2, "with no dev pairs given, hold out this share of the pairs", above=0, below=1)
    hold_out: bool = _field(False, "hold out dev pairs even if the recipe needs none; a dev_share implies it")

    epochs: int = _field(2, "passes over the training pairs; with 0, nli fits only its read-out", least=0)
    fine_tune_below: float | None = _field(
        None, "nli: skip the epochs if the read-out alone gets this far from chance to a perfect score", above=0
    )
    batch_size: int = _field(64, "pairs in one update, over all devices", least=1)
    optimizer: str = _field("adam", "the optimizer", choices=("adam", "rmsprop", "adagrad"))
    learning_rate: float = _field(5e-5, "the highest learning rate", above=0)
    schedule: str = _field("linear", "how the rate falls after the warm-up", choices=("constant", "linear", "plateau"))
    warmup: float = _field(0.0, "the share of steps over which the rate rises", least=0, below=1)
    final_rate: float = _field(0.0, "the share of the rate at which a linear schedule ends", least=0, most=1)
    l2: float = _field(0.0, "this times each weight is added to its gradient", least=0)
    clip_norm: float | None = _field(None, "clip the gradient to this global norm", above=0)
    dropout: float = _field(0.1, "the dropout rate", least=0, below=1)
    keep: str = _field("last", "keep the last epoch's weights, or the best on the dev pairs", choices=("last", "best"))
    recut_batches: bool = _field(False, "cut new batches each epoch")
    balance_labels: bool = _field(False, "weigh each label alike in the loss and on dev, however rare it is")
    precision: str = _field("float32", "of the encoder's arithmetic", choices=("float32", "bfloat16", "float16"))
    auto_bfloat16: bool = _field(False, "take training steps in bfloat16 on devices where that is faster")

    max_length: int = _field(128, "tokens in a question; for word-vector models, in a sentence", least=8)
    search: bool = _field(False, "search a long premise for the sentences that bear on the hypothesis; else cut it")
    order: str | None = _field(
        None, "nli: whether the two texts' order counts (default: as the pairs show)", choices=("matters", "free")
    )
    prompt: str = _field("default", "which of the task's prompts to use")
    softmax: str = _field("vocabulary", "what the loss's softmax runs over", choices=("vocabulary", "labels"))
    consistency_weight: float = _field(1.0, "the weight of PCT's KL term", least=0)
    template_sampling: str = _field(
        "uniform", "how the augmented question's language is drawn", choices=("uniform", "proportional", "inverse")
    )
    fresh_templates: bool = _field(False, "draw the augmented question's language anew each epoch")
    freeze_embeddings: bool = _field(False, "leave the embedding layer as it was pretrained")
    freeze_layers: float = _field(0.0, "the share of layers, from the bottom, left as pretrained", least=0, below=1)
    match_share: float = _field(
        0.0, "the token match's share of the label logits; the cloze answer has the rest", least=0, below=1
    )
    fit_match_share: bool = _field(False, "let the training pairs lower that share")
    calibration_pairs: int = _field(
        0, "with --data-dir, calibrate on this many dev pairs of each language, labels unread", least=0
    )

    vectors: str | None = _field(
        None, "word-vector models: in place of the model's pieces, a folder of aligned LANGUAGE.vec files, or one file"
    )
    matching: bool = _field(False, "word-vector models: use our networks, which see how words match, and not Dalli's")
    code_switching: float = _field(
        0.0, "word-vector models: the share of training pieces that a similar piece replaces", least=0, most=1
    )
    hidden_size: int = _field(200, "word-vector models: units in each layer", least=1)

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", as_method(self.method))
        _check_fields(self)
        if not self.epochs and not self.method.reads_out:
            raise InputError(f"epochs must be at least 1 for the method {self.method.name}, not 0.")
        if self.order == "free" and not self.method.reads_out:
            raise InputError(f"{option('order', 'free')} is for the method nli, and this is {self.method.name}.")
        if self.schedule == "plateau" and self.warmup:
            raise InputError(f"the plateau schedule has no warm-up. Pass {option('warmup', 0)}.")
        if self.code_switching and (self.vectors or not self.method.is_lexical):
            raise InputError(f"{option('code_switching')} is for bilstm and attention, without {option('vectors')}.")
        if self.corpus and self.scenario:
            raise InputError(f"{option('corpus')} and {option('scenario')} each name the training pairs. Give one.")

    @property
    def needs_dev(self) -> bool:
        return self.hold_out or (self.epochs > 0 and (self.keep == "best" or self.schedule == "plateau"))

    @property
    def templates(self) -> str:
        """The baselines ask every language in the source language's template; PCT asks each in its own."""
        return "own" if self.method.cross_lingual else "source"

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "method": self.method.name, "train_languages": list(self.train_languages)}


@dataclass(frozen=True)
class Execution:
    """These may differ when a run is resumed."""

    strategy: str = _field("auto", "the devices to use", choices=("auto", "cpu", "gpu", "tpu", "multi-worker"))
    accumulation: int | None = _field(
        None, "split each device's share of a batch into this many (default: 1; on a CPU, as its memory needs)", least=1
    )
    steps_per_call: int | None = _field(None, "steps between returns to Python (default: 1 on a CPU, else 32)", least=1)
    checkpoint_minutes: float = _field(15.0, "write a checkpoint this often", above=0)
    checkpoint_every: int | None = _field(None, "also write a checkpoint every so many steps", least=1)
    keep_checkpoints: int = _field(3, "the most checkpoints on disk, the one being written included", least=2)
    tensorboard: bool = _field(False, "also write the history for TensorBoard, in RUN/tensorboard")

    def __post_init__(self) -> None:
        _check_fields(self)


Fields = TypeVar("Fields", Settings, Execution)


def field_names(kind: type[Fields]) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def from_mapping(kind: type[Fields], values: Mapping[str, Any]) -> Fields:
    for name in values:
        if name not in field_names(kind):
            raise unknown("setting", name, field_names(kind))
    return kind(**values)


def value_type(field: dataclasses.Field) -> type:
    """`int` for `int | None`, `tuple` for `tuple[str, ...]`."""
    if typing.get_origin(field.type) is tuple:
        return tuple
    return next(iter(typing.get_args(field.type)), typing.cast(type, field.type))


def _check_fields(owner: Any) -> None:
    for field in dataclasses.fields(owner):
        value, kind, limits = getattr(owner, field.name), value_type(field), field.metadata
        if value is None and field.default is None:
            continue
        if kind is tuple and isinstance(value, str):
            value = [item.strip() for item in value.split(",")]
        if (kind, type(value)) in ((float, int), (tuple, list)) or (kind is str and isinstance(value, Path)):
            value = kind(value)
        if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            raise InputError(f"{field.name} must be of type {kind.__name__}, not {value!r}.")
        object.__setattr__(owner, field.name, value)
        if "choices" in limits and value not in limits["choices"]:
            raise unknown(field.name, value, limits["choices"])
        if isinstance(value, int | float) and not (
            limits.get("least", -math.inf) <= value <= limits.get("most", math.inf)
            and limits.get("above", -math.inf) < value < limits.get("below", math.inf)
        ):
            words = {"least": "at least", "above": "above", "most": "at most", "below": "below"}
            bounds = " and ".join(f"{word} {limits[key]}" for key, word in words.items() if key in limits)
            raise InputError(f"{field.name} must be {bounds}, not {value}.")
