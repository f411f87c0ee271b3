"""Compile the steps that lower_step.py wrote with JAX's XLA, and time them on random weights. No TensorFlow.

    python experiments/benchmarks/replay_step.py FIGURES.json OUT/*.json

The batches are on the device beforehand, so this leaves out tf.data and TensorFlow's own work between steps.
"""

import gzip
import json
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

BATCHES, _TURNS, _STEPS_A_TURN = 4, 5, 12


def random_weight(place: int, name: str, shape: list[int]) -> np.ndarray:
    values = 0.02 * np.random.default_rng(place).standard_normal(shape, np.float32)
    return values + 1 if "gamma" in name else values


def replay(path: Path) -> dict[str, Any]:
    import jax
    from jax.extend import backend

    jax.config.update("jax_enable_x64", True)  # for the optimizer's count of steps
    about, program = json.loads(path.read_bytes()), gzip.decompress(path.with_suffix(".mlir.gz").read_bytes()).decode()
    # TensorFlow leaves two ops in XLA's private dialect, which JAX does not read.
    program = re.sub(r"mhlo\.erf (\S+) : (\S+)", r"chlo.erf \1 : \2 -> \2", program)
    program = program.replace("mhlo.copy", "stablehlo.convert")
    aliases = re.findall(r"parameter_number = (\d+) : i64}, output_index = array<i64: (\d+)>", program)

    device, start = jax.devices()[0], time.perf_counter()
    step = backend.get_backend().compile_and_load(program, [device], backend.get_compile_options(1, 1))
    figures = {"device": device.device_kind, "jax": jax.__version__, "compile_seconds": time.perf_counter() - start}
    sizes = step.get_compiled_memory_stats()
    figures["gb"] = (sizes.argument_size_in_bytes + sizes.temp_size_in_bytes) / 1e9
    figures["gb"] += (sizes.output_size_in_bytes - sizes.alias_size_in_bytes) / 1e9

    def first_value(place: int, name: str, shape: list[int], dtype: str, start: Any) -> np.ndarray:
        return random_weight(place, name, shape) if start is None else np.full(shape, start, dtype)

    stacked = list(np.load(path.with_suffix(".npz")).values())
    batches = [[jax.device_put(each[number]) for each in stacked] for number in range(BATCHES)]
    variables = [jax.device_put(first_value(place, **each)) for place, each in enumerate(about["variables"])]
    updates = [(int(argument) - len(stacked), int(output)) for argument, output in aliases]

    def train(count: int) -> list[float]:
        losses = []
        for number in range(count):
            outputs = step.execute([*batches[number % BATCHES], *variables])
            for place, output in updates:
                variables[place] = outputs[output]
            losses.append(outputs[0])
        return [float(each) for each in losses]

    figures["losses"], seconds = train(BATCHES), []
    if "losses" in about:
        return figures | {"tensorflow_losses": about["losses"]}
    for _ in range(_TURNS):
        start = time.perf_counter()
        figures["last_loss"] = train(_STEPS_A_TURN)[-1]
        seconds.append((time.perf_counter() - start) / _STEPS_A_TURN)
    return figures | {"step_ms": 1000 * statistics.median(seconds), "batch_size": about["batch_size"]}


if __name__ == "__main__":
    results = {}
    for case in map(Path, sys.argv[2:]):
        results[case.stem] = replay(case)
        print(case.stem, results[case.stem], flush=True)
        Path(sys.argv[1]).write_text(json.dumps(results, indent=2) + "\n")
