"""PCTModel as an ordinary Keras model: loading, saving, and the checks on what `fit` and `predict` are given."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.architectures import XLM_ROBERTA
from pct_tf.backbone.packed_batches import from_padded
from pct_tf.backbone.transformer_model import TransformerModel
from pct_tf.backbone.weights import fingerprint, load_backbone, new_backbone
from pct_tf.data.table import make_table
from pct_tf.errors import InputError, option
from pct_tf.pct import saving
from pct_tf.pct.questions import TransformerSetup, language_ids, make_setup, word_tables
from pct_tf.progress import notice
from pct_tf.storage import adding_files, check_format_version, write_json
from pct_tf.tasks.settings import DEFAULT_MODEL, Settings
from pct_tf.tasks.task_file import TaskSource, load_task
from pct_tf.training.batching import PADDING_PAIR
from pct_tf.training.datasets import distribute, for_replicas
from pct_tf.training.dropout import Dropout
from pct_tf.training.model_checks import overridden_methods, refuse_keras_3, trace_loss_terms
from pct_tf.training.pair_model import Losses, Mean, PairModel, Tensors


class DatasetSource(NamedTuple):
    """What `make_dataset` leaves on a dataset, as `pct_source`."""

    setup: TransformerSetup
    pair_keys: np.ndarray
    # The class whose `views` made the questions, if a model was given.
    views_of: type | None


class KerasAPI(TransformerModel):
    # The task, prompt and tokenizer. A model that is made directly from a backbone has none.
    setup: TransformerSetup | None = None
    # A hash of each pair that `fit` was given.
    trained_pairs = np.zeros(0, np.uint64)
    # The constructor's keyword arguments.
    options: dict[str, Any]
    _view_count: int | None = None
    # The backbone's fingerprint once the constructor has run.
    _as_built: int | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls, *args, **kwargs)
        options = {name: value for name, value in kwargs.items() if name not in ("backbone", "label_ids")}
        object.__setattr__(model, "options", options)  # Keras allows no attribute before its __init__
        return model

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path = DEFAULT_MODEL,
        task: TaskSource | None = None,
        *,
        prompt: str | None = None,
        **options: Any,
    ) -> Self:
        """Load a hub name or a folder, with the label words of a prompt of the task. `options` are the constructor's.

        The defaults are XNLI and its default prompt or, for a folder of `save_pretrained`, those that were saved.
        """
        saved = saving.read_saved(model)
        if saved and saved["class"] not in [kind.__name__ for kind in cls.__mro__]:
            raise InputError(f"{model} holds a {saved['class']}. Load it with {saved['class']}.from_pretrained.")
        checked = load_task(saved.get("task", "xnli") if task is None else task)
        if not checked.has_prompt:
            raise InputError(f"a {cls.__name__} needs a task with label words and a template.")
        prompt = prompt or (saved["prompt"] if saved.get("prompt") in checked.prompts else "default")
        settings = Settings(model=saved.get("model", model), prompt=prompt, max_length=saved.get("max_length", 128))
        setup = make_setup(checked, settings, model)
        of_prompt: dict[str, Any] = {"augmented": len(setup.prompt.templates) > 1}
        of_prompt |= {"soft_tokens": setup.prompt.soft_tokens} if setup.prompt.soft_tokens else {}
        stored = saved.get("options", {})
        same_prompt = saved and saved["task"].prompt(saved["prompt"]) == setup.prompt
        options = {**stored, **({} if same_prompt else of_prompt), **options}
        loaded = cls(load_backbone(setup.pretrained), setup.label_ids, **options)
        loaded.prepare(setup)
        if saved:
            loaded.trained_pairs = saved["trained_pairs"]
            if saved["class"] == cls.__name__:
                loaded.load_added_weights(setup.pretrained)
        return loaded

    def save_pretrained(self, folder: str | Path) -> None:
        """Write the weights, tokenizer, task and options for `from_pretrained`. An earlier save there is replaced."""
        setup, folder = self.storable_setup(), Path(folder)
        saving.check_save_folder(folder)
        about = {"format_version": saving.FORMAT_VERSION, "class": type(self).__name__, "options": self.options}
        with adding_files(folder, first=saving.FILE) as partial:
            self.write_checkpoint(partial, setup.pretrained.config, setup.pretrained.tokenizer)
            write_json(partial / saving.FILE, about | saving.describe_setup(setup, self.trained_pairs))

    def get_config(self) -> dict[str, Any]:
        setup = self.storable_setup()
        saving.ignore_deprecated_attribute()
        return {
            "format_version": saving.FORMAT_VERSION,
            "options": self.options,
            "backbone": setup.pretrained.config,
            "tokenizer": saving.tokenizer_files(setup),
            **saving.describe_setup(setup, self.trained_pairs),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        check_format_version(config.get("format_version"), saving.FORMAT_VERSION, "the .keras file")
        saving.ignore_deprecated_attribute()
        saved, backbone = saving.read_setup(config), config["backbone"]
        settings = Settings(**{name: saved[name] for name in ("model", "prompt", "max_length")})
        pretrained = saving.without_weights(saved["model"], backbone, config["tokenizer"])
        setup = make_setup(saved["task"], settings, pretrained)
        model = cls(
            new_backbone(pretrained), setup.label_ids, **keras.saving.deserialize_keras_object(config["options"])
        )
        model.prepare(setup)
        model.trained_pairs = saved["trained_pairs"]
        return model

    def required_setup(self) -> TransformerSetup:
        if self.setup is None:
            raise InputError("this model has no task and no tokenizer. Make it with `from_pretrained`.")
        return self.setup

    def storable_setup(self) -> TransformerSetup:
        """Give the setup, if building the model again would give the same layers."""
        if self.setup and self._as_built != fingerprint(self.backbone):
            raise InputError(
                "the backbone's layers were changed after the model was built, and loading it would lose the change. "
                "Make the change in the __init__ of a subclass."
            )
        return self.required_setup()

    def prepare(self, setup: TransformerSetup | None) -> None:
        """Take the task's setup, and check and build what a subclass adds."""
        self.setup = setup
        refuse_keras_3(*vars(self).values())
        if "label_words" in overridden_methods(self):
            setup = self.required_setup()
            if self.whole_vocabulary:
                raise InputError(
                    "answers in different label words can agree only on the label. "
                    f"Train with {option('softmax', 'labels')}, or build the model with whole_vocabulary=False."
                )
            by_language = [language_ids(setup, code, self.label_words(code)) for code in setup.prompt.templates]
            self.word_ids, self.word_shares = word_tables(by_language)
        if overridden_methods(self):
            self.loss_means = [Mean(name) for name in trace_loss_terms(self)]
        self._as_built = fingerprint(self.backbone)

    @property
    def has_words_by_language(self) -> bool:
        return len(self.word_shares) > 1

    def as_batch(self, data: Any, views: int = 0) -> Tensors:
        """Take a batch of `make_dataset` as it is, and convert a tokenizer's. To train, name the `views` needed."""
        batch, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        if not isinstance(batch, Mapping) or "input_ids" not in batch or weights is not None:
            raise InputError("the model takes a dict with `input_ids` and `attention_mask`, and no sample weights.")
        if "slots" not in batch:
            if self.has_words_by_language or not (self.setup or self.architecture is XLM_ROBERTA):
                raise InputError("this model must be told each question's language or mask. Use pct_tf.make_dataset.")
            mask = self.setup.pretrained.tokenizer.mask if self.setup else self.backbone.config.vocab_size - 1
            batch = from_padded(batch, labels, self.special.pad, mask)
        if views and ("labels" not in batch or (batch["slots"].shape[1] or views) < views):
            raise InputError(
                f"this model trains on {views} labelled question(s) a pair. Make the dataset with training=True and "
                f"model=THE_MODEL, or give `labels`, and `input_ids` as [pairs, {views}, length]."
            )
        return batch

    @property
    def view_count(self) -> int:
        """The number of questions for each training pair."""
        if self._view_count is None:
            self._view_count = len(self.views(make_table(), lambda: np.zeros(0, object), np.random.default_rng(0)))
        return self._view_count

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, metrics: Any = None, **kwargs: Any) -> None:
        refuse_keras_3(optimizer)
        if loss or metrics:
            raise InputError("compile this model with an optimizer alone. For another loss, override `loss_terms`.")
        if self.setup is None:
            self.prepare(None)
        super().compile(optimizer, **kwargs)
        # A legacy optimizer makes its step counter on first use, which fails inside a replica. Dropout reads it there.
        with self.distribute_strategy.scope():
            self.optimizer.iterations.numpy()

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras's own refuses a model that overrides `compile`."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        if isinstance(self.optimizer, keras.optimizers.Optimizer):  # a legacy one has no `build`, and is not saved
            self.optimizer.build(self.trainable_variables)

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        refuse_keras_3(*args, *kwargs.values())
        for source in self._checked_sources(x):
            if "views" in overridden_methods(self) and source.views_of is not type(self):
                raise InputError(f"{type(self).__name__} has its own `views`. Call make_dataset with model=THE_MODEL.")
            self.trained_pairs = np.union1d(self.trained_pairs, source.pair_keys)
            if self.setup:  # the prompt and the length that it is trained with are the ones to save
                settings = replace(source.setup.settings, model=self.setup.settings.model)
                self.setup = replace(source.setup, settings=settings, pretrained=self.setup.pretrained)
        if "validation_data" in kwargs:
            kwargs["validation_data"] = self._distributed(kwargs["validation_data"], kwargs, "validation_steps")
        return super().fit(self._distributed(x, kwargs, "steps_per_epoch"), *args, **kwargs)

    def evaluate(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        refuse_keras_3(*args, *kwargs.values())
        self._checked_sources(x)
        return super().evaluate(self._distributed(x, kwargs, "steps"), *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        """Compute the label logits of a dataset of `make_dataset`, in the order of its pairs. [pairs, labels]"""
        refuse_keras_3(*args, *kwargs.values())
        for source in self._checked_sources(x):
            if self.setup and source.setup.prompt != self.setup.prompt:
                notice("the dataset has other templates than the model. make_dataset(model=THE_MODEL) takes its own.")
        logits, order = _in_order(*super().predict(self._distributed(x, kwargs, "steps"), *args, **kwargs))
        if order.any() and not np.array_equal(order, np.arange(len(order))):
            raise InputError("these shuffled batches are not one whole epoch. Make the dataset with training=False.")
        return logits

    def predict_on_batch(self, x: Tensors) -> np.ndarray:
        return _in_order(*super().predict_on_batch(x))[0]

    def predict_step(self, data: Any) -> tuple[tf.Tensor, tf.Tensor]:
        batch = self.as_batch(data)
        return self(batch), tf.reshape(batch["order"], [-1])

    def test_step(self, data: Any) -> Tensors:
        """Measure a batch. One with a single question a pair has only the cross-entropy over the labels as its loss."""
        if "labels" not in (batch := self.as_batch(data)):
            raise InputError("these pairs have no labels, so they can be predicted but not evaluated.")
        if (batch["slots"].shape[1] or self.view_count) >= self.view_count:
            return self.measure(lambda part: self(part, dropout=Dropout()), batch)

        def label_losses(part: Tensors) -> Losses:
            losses, logits = PairModel.pair_losses(self, part, Dropout())
            return {mean.name: losses["loss"] for mean in self.loss_means}, logits

        measured = self.measure(label_losses, batch)
        return {name: measured[name] for name in ("loss", "accuracy")}

    def _distributed(self, data: Any, options: dict[str, Any], steps: str) -> Any:
        """Deal a dataset's micro-batches to the replicas ourselves, and set the option that counts its `steps`."""
        strategy = self.distribute_strategy
        if not _sources(data) or (
            strategy.num_replicas_in_sync == 1 and not isinstance(strategy, tf.distribute.TPUStrategy)
        ):
            return dict(data) if isinstance(data, Mapping) else data  # Keras does not know a tokenizer's kind of dict
        if options.get(steps) is None and data.cardinality() > 0:
            options[steps] = int(data.cardinality())
        return distribute(strategy, for_replicas(data, strategy.num_replicas_in_sync))

    def _checked_sources(self, data: Any) -> list[DatasetSource]:
        if isinstance(data, str | Path | list) or hasattr(data, "columns"):
            raise InputError(
                "the model takes a dataset, and not text: pass pct_tf.make_dataset(PAIRS, model=THE_MODEL)."
            )
        sources = _sources(data)
        for theirs in (source.setup for source in sources if self.setup):
            ours = self.required_setup()
            if (theirs.task.labels, theirs.label_ids) != (ours.task.labels, ours.label_ids) or (
                self.has_words_by_language and list(theirs.prompt.templates) != list(ours.prompt.templates)
            ):
                raise InputError(
                    "the dataset was made for another task, prompt or tokenizer than the model. "
                    "Call make_dataset with model=THE_MODEL."
                )
        return sources


def _sources(data: Any) -> list[DatasetSource]:
    """Find the datasets of `make_dataset` behind one that has been repeated, prefetched or joined."""
    if not isinstance(data, tf.data.Dataset):
        return []
    if hasattr(data, "pct_source"):
        return [data.pct_source]
    return [source for each in data._inputs() for source in _sources(each)]


def _in_order(logits: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows by `order`, and drop the padding."""
    rows = np.argsort(order, kind="stable")[np.count_nonzero(order == PADDING_PAIR) :]
    return logits[rows], order[rows]
