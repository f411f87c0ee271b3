"""pct doctor"""

import argparse
import time

from pct_tf.cli.options import add_field_flags
from pct_tf.devices.detection import check_precision, count_tpu_chips
from pct_tf.devices.runtime import library_versions
from pct_tf.devices.strategy import start_devices
from pct_tf.settings.settings import Execution, Settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_field_flags(parser, Execution, only=["strategy"])
    add_field_flags(parser, Settings, only=["precision"])
    parser.set_defaults(handler=run, strategy="auto", precision="float32")


def run(arguments: argparse.Namespace) -> None:
    # Each line is printed as soon as it is known, so that a failure further on leaves it in view.
    def show(name: str, value: object) -> None:
        print(f"{name:<16}{value}", flush=True)

    for name, version in library_versions().items():
        show(name, version)
    show("TPU chips", count_tpu_chips())
    check_precision(arguments.strategy, arguments.precision)
    devices = start_devices(arguments.strategy)
    import tensorflow as tf

    from pct_tf.training.trial import trial_losses

    show("devices", " ".join(device.name for device in tf.config.list_logical_devices()))
    show("would use", f"{devices.hardware}, because {devices.reason}")
    start = time.monotonic()
    before, after = trial_losses(devices, arguments.precision)
    show("trial", f"a tiny model's loss fell from {before:.2f} to {after:.2f} in {time.monotonic() - start:.0f} s")
    print("Training will start on this machine.")
