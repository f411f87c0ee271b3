"""The optimizer and its learning rate. These are Keras's `legacy` classes, whose Adam is one fused kernel."""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from pct_tf.tasks.settings import Settings

_OPTIMIZERS = {
    "adam": keras.optimizers.legacy.Adam,
    "rmsprop": keras.optimizers.legacy.RMSprop,
    "adagrad": keras.optimizers.legacy.Adagrad,
}


class WarmUpAndDecay(keras.optimizers.schedules.LearningRateSchedule):
    """A straight rise to `peak` over `warmup_steps`, then a straight fall to `final` times it at `steps`.

    The four are held in a variable, so that runs with other schedules can share a compiled step.
    """

    def __init__(self, peak: float, steps: int, warmup_steps: int, final: float) -> None:
        self.shape = tf.Variable([peak, steps, warmup_steps, final], trainable=False, dtype=tf.float32)

    def __call__(self, step: Any) -> tf.Tensor:
        step, (peak, steps, warmup_steps, final) = tf.cast(step, tf.float32), tf.unstack(self.shape)
        rise = (step + 1) / tf.maximum(warmup_steps, 1)
        fall = 1 - (1 - final) * (step - warmup_steps) / tf.maximum(steps - warmup_steps, 1)
        return peak * tf.where(step < warmup_steps, rise, fall)

    def get_config(self) -> dict[str, float]:
        return dict(zip(("peak", "steps", "warmup_steps", "final"), self.shape.numpy().tolist(), strict=True))


def schedule_shape(settings: Settings, steps: int) -> tuple[float, int, int, float]:
    """The arguments of a run's `WarmUpAndDecay`."""
    final = settings.final_rate if settings.schedule == "linear" else 1.0
    return settings.learning_rate, steps, round(settings.warmup * steps), final


def make_optimizer(
    settings: Settings, steps: int, variables: list[tf.Variable], loss_scale: float = 2**15
) -> tuple[Any, list[tf.Variable]]:
    """The optimizer, and the variables of its state, made now so that a checkpoint can fill them.

    `loss_scale` is the first for float16. A step that overflows is skipped, and halves it.
    """
    rate: Any = settings.learning_rate
    if settings.schedule != "plateau":
        rate = WarmUpAndDecay(*schedule_shape(settings, steps))

    def clip_and_add_l2(pairs: list[tuple[tf.Tensor, tf.Variable]]) -> list[tuple[tf.Tensor, tf.Variable]]:
        """Clip the summed gradient and add L2. Keras forbids its own clipping with `gradient_transformers`."""
        gradients, weights = zip(*pairs, strict=True)
        if settings.clip_norm:
            gradients = tf.clip_by_global_norm(gradients, settings.clip_norm)[0]
        return [
            (gradient + settings.l2 * weight if settings.l2 else gradient, weight)
            for gradient, weight in zip(gradients, weights, strict=True)
        ]

    optimizer = _OPTIMIZERS[settings.optimizer](rate, gradient_transformers=[clip_and_add_l2])
    optimizer._create_all_weights(variables)
    state = list(optimizer.variables())
    if settings.schedule == "plateau":
        state.append(optimizer.learning_rate)
    if settings.precision == "float16":
        optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer, initial_scale=loss_scale)
        state += [optimizer._loss_scale.current_loss_scale, optimizer.dynamic_counter]
    return optimizer, state


def current_rate(optimizer: Any, step: int) -> float:
    rate = optimizer.learning_rate
    return float(rate(step) if isinstance(rate, WarmUpAndDecay) else rate.numpy())
