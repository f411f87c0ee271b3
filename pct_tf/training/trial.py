"""A few tiny training steps, through the same code as a real run, with nothing downloaded."""

import math

import numpy as np
import tensorflow as tf

from pct_tf.backbone.xlm_roberta import XLM_ROBERTA
from pct_tf.backbone.xlm_roberta.network import XLMRobertaNetwork
from pct_tf.cloze.pct import PCTModel
from pct_tf.devices.strategy import Devices
from pct_tf.errors import InputError
from pct_tf.models.batching import targets
from pct_tf.settings.settings import Settings
from pct_tf.training.optimizers import make_optimizer
from pct_tf.training.steps import step_runner

_VOCABULARY = 32


def trial_losses(devices: Devices, precision: str) -> tuple[float, float]:
    """The loss of a two-layer model on one made-up batch, before and after a few updates."""
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    with devices.strategy.scope():
        backbone = XLMRobertaNetwork.build_stock_model({"vocab_size": _VOCABULARY, "type_vocab_size": 1, **shape})
        model = PCTModel(backbone, [4, 5], precision=precision)
        settings = Settings(learning_rate=0.01, schedule="constant", precision=precision)
        model.compile(optimizer=make_optimizer(settings, 1, model.trainable_variables)[0])
    start, end = XLM_ROBERTA.special.start, XLM_ROBERTA.special.end
    row = [start, 6, _VOCABULARY - 1, end, start, 7, _VOCABULARY - 1, end]
    replicas = devices.replicas
    batch = {
        "input_ids": np.tile(np.array(row, np.int32), (replicas, 1, 1)),
        "slots": np.tile(np.array([[2], [6]], np.int32), (replicas, 1, 1)),
        **targets(np.zeros((replicas, 1), int), np.zeros(1, int)),
    }
    run_steps = step_runner(devices.strategy, model, tf.data.Dataset.from_tensors(batch))
    before, _, after = (run_steps(count)["loss"] for count in (2, 16, 2))
    if not (math.isfinite(after) and after < before):
        raise InputError(f"the trial steps ran, but their loss went from {before:.3f} to {after:.3f} in {precision}.")
    return before, after
