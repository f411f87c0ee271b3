"""Our side of the benchmark, and the paper's way in TensorFlow. Started by turns.contestant()."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pct_tf
from experiments.benchmarks.turns import serve
from pct_tf.backbone.architectures import XLM_ROBERTA
from pct_tf.data.benchmarks import load_split
from pct_tf.data.samples import sample_rows
from pct_tf.pct.questions import make_setup
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task_file import load_task
from pct_tf.training.batching import BatchPlan, Layout
from pct_tf.training.classifier import label_logits
from pct_tf.training.runtime import tune_process
from pct_tf.training.strategy import start_devices

Actions = dict[str, Callable[..., dict[str, Any]]]
TASK, PAD = load_task("xnli"), XLM_ROBERTA.usual_ids.pad


def training(model: str, data_dir: str, batch_size: str) -> Actions:
    devices = start_devices("cpu")
    import tensorflow as tf

    from pct_tf.pct.pipeline import PairedQuestions
    from pct_tf.runs.transformer_classifier import TransformerClassifier
    from pct_tf.training.optimizers import make_optimizer
    from pct_tf.training.steps import TrainingStep

    settings = Settings(model=model, batch_size=int(batch_size))
    classifier = TransformerClassifier(make_setup(TASK, settings, model), is_trained=False)
    pairs = sample_rows(load_split(TASK, data_dir, "train").pairs, 2048, 0)
    plan = BatchPlan(len(pairs), settings.batch_size, 1, 1)
    questions = PairedQuestions(classifier.setup, classifier.builder, pairs, plan, Layout())
    classifier.model.compile(optimizer=make_optimizer(settings, plan.steps, classifier.model.trainable_variables)[0])
    # Every step is of one batch, so that after the first none includes the compilation for a new shape.
    dataset, rows = questions.dataset().take(1), next(plan.batches())[1]
    runners = {
        name: TrainingStep(devices.strategy, classifier.model).runner(dataset) for name in ("float32", "bfloat16")
    }
    config, labels = classifier.setup.pretrained.config, pairs["label"].to_numpy()

    def step(precision: str = "float32") -> dict[str, Any]:
        """One step, and its batch, for a peer to train on next."""
        classifier.model.training_precision = tf.as_dtype(precision)
        return {
            "loss": runners[precision](1)["loss"],
            "pairs": len(rows),
            "questions": [[view[row].tolist() for row in rows] for view in questions.views(0)],
            "answers": [classifier.setup.label_ids[label][0] for label in labels[rows]],
            "config": config,
        }

    # The three products of a feed-forward layer's forward and backward pass, at the size of a batch of 32.
    shapes = ([3328, 768], [768, 3072], [3328, 3072])
    factors = {name: [tf.random.normal(shape, dtype=name) for shape in shapes] for name in runners}
    products = tf.function(
        lambda x, w, y: (tf.matmul(x, w), tf.matmul(y, w, transpose_b=True), tf.matmul(x, y, transpose_a=True)),
        autograph=False,
    )

    def multiply(precision: str = "float32") -> dict[str, Any]:
        for _ in range(4):
            products(*factors[precision])
        return {"flops": 4 * 3 * 2 * 3328 * 768 * 3072}

    def stock_step() -> dict[str, Any]:
        """The same step through the backbone's own layers, as a model that is built by hand takes it."""
        classifier.model.training_precision, classifier.model.may_be_fast = None, False
        loss = stock_runner(1)["loss"]
        classifier.model.may_be_fast = True
        return {"loss": loss, "pairs": len(rows)}

    stock_runner = TrainingStep(devices.strategy, classifier.model).runner(dataset)
    return {"step": step, "stock_step": stock_step, "multiply": multiply}


def papers_way(model: str) -> Actions:
    """The stock model, every question padded to 128, and logits for the whole vocabulary at every position."""
    start_devices("cpu")
    import tensorflow as tf
    import tf_keras as keras

    pct = pct_tf.PCTModel.from_pretrained(model)
    backbone, optimizer = pct.backbone, keras.optimizers.legacy.Adam(5e-5)

    @tf.function(autograph=False)
    def update(ids: tf.Tensor, answers: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = backbone(input_ids=ids, attention_mask=tf.cast(ids != PAD, tf.int32), training=True).logits
            at_masks = tf.gather_nd(logits, tf.where(ids == backbone.config.vocab_size - 1))
            original, augmented = tf.split(at_masks, 2)
            loss = tf.reduce_mean(pct.loss_terms(original, augmented, answers)["loss"])
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, backbone.trainable_variables))
        optimizer.apply_gradients(zip(gradients, backbone.trainable_variables, strict=True))
        return loss

    def step(questions: list[list[list[int]]], answers: list[int]) -> dict[str, Any]:
        ids = [question + [PAD] * (128 - len(question)) for view in questions for question in view]
        return {"loss": float(update(tf.constant(ids), tf.constant(answers))), "pairs": len(answers)}

    return {"step": step}


def evaluation(run_folder: str, data_dir: str) -> Actions:
    run = pct_tf.load(run_folder, strategy="cpu")

    def evaluate(sample: int, seed: int) -> dict[str, Any]:
        """From raw text. A peer gets the questions as ids."""
        from pct_tf.pct.questions import own_templates

        pairs = all_pairs.sample(sample, random_state=seed).reset_index(drop=True)
        logits, classifier = (
            run._trained.compute(label_logits, pairs, int, "own").values,
            run._trained.predictor().classifier,
        )
        builder, setup = classifier.builder, classifier.setup
        templates = own_templates(pairs["language"], builder.languages, TASK.source_language)
        questions = builder.build_all(pairs["premise"].array, pairs["hypothesis"].array, templates)
        ids = [questions[row].tolist() for row in range(sample)]
        label_ids = [own[0] for own in setup.label_ids]
        return {"pairs": sample, "logits": logits.tolist(), "questions": ids, "label_ids": label_ids}

    all_pairs = load_split(TASK, data_dir, "dev").pairs
    return {"evaluate": evaluate}


def export(version: str) -> Actions:
    from pct_tf.deploy.loaded import load_version

    model = load_version(Path(version))

    def predict(columns: dict[str, list[str]], batch: int) -> dict[str, Any]:
        probabilities, seconds = [], []
        for first in range(0, len(columns["premise"]), batch):
            start = time.perf_counter()
            outputs = model.predict({name: texts[first : first + batch] for name, texts in columns.items()})
            seconds.append(time.perf_counter() - start)
            probabilities += outputs["probabilities"]
        return {"pairs": len(probabilities), "probabilities": probabilities, "median_call": np.median(seconds)}

    return {"predict": predict}


def pipeline(model: str, data_dir: str) -> Actions:
    start_devices("cpu")
    from pct_tf.pct.pipeline import PairedQuestions, question_builder

    sample = load_split(TASK, data_dir, "train").pairs
    setup = make_setup(TASK, Settings(), model)

    def batches(count: int) -> dict[str, Any]:
        """With fixed shapes, the slower way, which packs every batch twice."""
        pairs = pd.concat([sample] * -(-count // len(sample)), ignore_index=True)[:count]
        plan, layout = BatchPlan(count, 64, 1, 1), Layout(fixed_shapes=True)
        questions = PairedQuestions(setup, question_builder(setup), pairs, plan, layout)
        seen = sum(int(np.count_nonzero(batch["weights"])) for batch in questions.dataset().as_numpy_iterator())
        return {"pairs": seen, "rows": questions.spec["input_ids"].shape[1]}

    return {"batches": batches, "ready": dict}


if __name__ == "__main__":
    tune_process()
    roles: dict[str, Callable[..., Actions]] = {
        f.__name__: f for f in (training, papers_way, evaluation, export, pipeline)
    }
    serve(roles[sys.argv[1]](*sys.argv[2:]))
