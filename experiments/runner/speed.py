"""Measure in a few seconds how fast the devices multiply matrices and move memory."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from pct_tf.training.strategy import start_devices

_WIDTH, _PRODUCTS, _NUMBERS = 768, 8, 2**25


class Speed(NamedTuple):
    hardware: str
    is_cpu: bool
    # By precision, FLOPs a second over all devices.
    flops: Mapping[str, float]
    bytes_a_second: float


def measure_speed(strategy: str, precisions: Iterable[str]) -> Speed:
    """This starts TensorFlow and takes the device, so call it in a process of its own."""
    devices = start_devices(strategy)
    import tensorflow as tf

    def rate(function: Callable[..., Any], amount: float, *arguments: Any) -> float:
        def total(*values: Any) -> Any:
            return tf.reduce_sum(function(*values)[:1])

        step = tf.function(total, jit_compile=True, autograph=False) if devices.uses_xla else total

        @tf.function(autograph=False)
        def on_devices(*values: Any) -> Any:
            on_replica = tf.autograph.experimental.do_not_convert(step)
            return devices.strategy.experimental_local_results(devices.strategy.run(on_replica, args=values))

        seconds = []
        for _ in range(4):  # the first call compiles
            start = time.perf_counter()
            on_devices(*arguments)[0].numpy()
            seconds.append(time.perf_counter() - start)
        return amount / min(seconds)

    def products(weights: Any, states: Any) -> Any:
        for _ in range(_PRODUCTS):
            states = tf.matmul(tf.matmul(states, weights), weights, transpose_b=True)
        return tf.reduce_max(states, axis=0)

    def updates(values: Any) -> Any:
        return tf.reduce_max(tf.reshape(values * values, [-1, 1024]), axis=0)

    # An accelerator needs far more work than a CPU to hide the time of a call.
    is_cpu = devices.kind not in ("gpu", "tpu") and not devices.uses_xla
    tokens, flops = 512 if is_cpu else 8192, {}
    for precision in {"float32", *precisions}:
        weights, states = (
            tf.cast(tf.random.normal(shape, stddev=0.01), precision)
            for shape in ([_WIDTH, 4 * _WIDTH], [tokens, _WIDTH])
        )
        amount = devices.replicas * _PRODUCTS * 16 * tokens * _WIDTH**2
        flops[precision] = rate(products, amount, weights, states)
    return Speed(devices.hardware, is_cpu, flops, rate(updates, 12 * _NUMBERS, tf.ones([_NUMBERS])))
