"""Build a Python environment for this machine's TPU, GPU or CPU, and install this checkout into it.

    python colab/setup_environment.py [--environment DIR] [--device auto|tpu|gpu|cpu] [--dry-run]

Colab's own Python is 3.13, for which no TensorFlow with TPU support exists, and its GPU image has transformers 5.
So the environment is always a separate one. This script needs only the standard library, and uv, which it installs.
Every library comes at the version that was tested: see constraints.txt, and colab/constraints-tpu.txt for a TPU.
"""

import argparse
import configparser
import importlib.util
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(CHECKOUT))

from pct_tf.training.detection import count_tpu_chips, query_gpus  # noqa: E402
from pct_tf.training.runtime import GPU_ROUTE  # noqa: E402

TPU_PYTHON = "3.12"
TPU_COMPANIONS = ["tf-keras==2.19.0", "tensorflow-text==2.19.0"]
UV = [sys.executable, "-m", "uv"]
CONSTRAINTS, TPU_CONSTRAINTS = CHECKOUT / "constraints.txt", CHECKOUT / "colab" / "constraints-tpu.txt"
TPU_REQUIREMENTS = CHECKOUT / "colab" / "requirements-tpu.txt"


def find_device() -> str:
    if count_tpu_chips():
        return "tpu"
    return "gpu" if query_gpus("name") else "cpu"


def requirements(extra: str) -> list[str]:
    """Those of setup.cfg, with one of its extras."""
    config = configparser.ConfigParser()
    config.read(CHECKOUT / "setup.cfg")
    return f"{config['options']['install_requires']} {config['options.extras_require'][extra]}".split()


def other_requirements(extra: str = "plots") -> list[str]:
    """As `requirements`, less the three TensorFlow packages."""
    return [line for line in requirements(extra) if not re.match(r"tensorflow|tf-keras", line)]


def write_constraints() -> None:
    """Pin the newest versions that go together: one set for every supported Python, and one for the TPU's."""
    tensorflow = re.findall(r"^tensorflow-tpu(==.*)", TPU_REQUIREMENTS.read_text(), re.MULTILINE)[0]
    sets = {
        CONSTRAINTS: (["--universal", "--python-version", "3.11"], [*requirements("dev"), "tensorflow[and-cuda]"]),
        # Plain TensorFlow has the TPU build's requirements, and stands in for it in the tests.
        TPU_CONSTRAINTS: (
            ["--python-version", TPU_PYTHON, "--python-platform", "x86_64-manylinux_2_35"],
            [*other_requirements("dev"), f"tensorflow{tensorflow}", *TPU_COMPANIONS],
        ),
    }
    for path, (target, wanted) in sets.items():
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
            # uv ignores a package's upper bound on Python, and pip does not. From 1.3 this one is for Python 3.10.
            print(*wanted, "backports-strenum<1.3", sep="\n", file=file, flush=True)
            command = [*UV, "pip", "compile", "--no-header", "--no-annotate", "--no-python-downloads", *target]
            command.append(file.name)
            pins = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        path.write_text(f"# The versions that are tested. `make constraints` writes this file.\n{pins}")


def pinned(name: str) -> str:
    return re.findall(rf"^{name}==\S+", CONSTRAINTS.read_text(), re.MULTILINE)[0]


def commands(device: str, environment: Path) -> list[list[str]]:
    install = [*UV, "pip", "install", "--compile-bytecode", "--python", str(environment / "bin" / "python")]
    install += ["--constraint", str(TPU_CONSTRAINTS if device == "tpu" else CONSTRAINTS)]
    create = [
        *UV,
        "venv",
        "--allow-existing",
        "--python",
        TPU_PYTHON if device == "tpu" else sys.executable,
        str(environment),
    ]
    if device == "tpu":
        return [
            create,
            [*install, "-r", str(TPU_REQUIREMENTS), *other_requirements()],
            [*install, "--no-deps", *TPU_COMPANIONS, str(CHECKOUT)],
        ]
    return [create, [*install, f"{CHECKOUT}[plots]", *(["tensorflow[and-cuda]"] if device == "gpu" else [])]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--environment", type=Path, metavar="DIR", help="default: .venv-DEVICE in the checkout")
    parser.add_argument("--device", choices=("auto", "tpu", "gpu", "cpu"), default="auto")
    parser.add_argument("--dry-run", action="store_true", help="print the commands, and run none")
    parser.add_argument("--write-constraints", action="store_true", help="pin today's versions, and build nothing")
    arguments = parser.parse_args()
    if arguments.write_constraints:
        write_constraints()
        return 0
    device = find_device() if arguments.device == "auto" else arguments.device
    environment = arguments.environment or CHECKOUT / f".venv-{device}"
    print(f"Setting up {environment} for a {device.upper()}.", flush=True)
    steps = commands(device, environment)
    if importlib.util.find_spec("uv") is None:
        steps.insert(0, [sys.executable, "-m", "pip", "install", "--quiet", pinned("uv")])
    for command in steps:
        print("$", shlex.join(command), flush=True)
        if not arguments.dry_run and subprocess.run(command).returncode:
            print("error: that command failed, and its own message is above.", file=sys.stderr)
            if device == "tpu":
                print(GPU_ROUTE, file=sys.stderr)
            return 2
    print(f"Next: {environment / 'bin' / 'pct'} doctor")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
