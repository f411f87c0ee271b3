"""The local server: an export behind uvicorn."""

import functools
import ipaddress
import math
import os
import re
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from pct_tf.deploy.folders import latest_version
from pct_tf.deploy.limits import Limits
from pct_tf.deploy.loaded import load_version
from pct_tf.deploy.versions import Versions
from pct_tf.errors import InputError, import_extra
from pct_tf.progress import notice
from pct_tf.training.runtime import usable_cores


def serve(
    folder: str | Path,
    host: str,
    port: int,
    name: str,
    limits: Limits,
    ready: Callable[[str], object],
    poll_seconds: float = 1.0,
    threads: int | None = None,
) -> None:
    """Serve the latest version under `folder` until a signal comes. `ready` gets the model's address."""
    if not 0 <= poll_seconds < math.inf:
        raise InputError(f"--poll-seconds must be 0 or more, and is {poll_seconds}.")
    if threads is not None and not 1 <= threads <= usable_cores():
        raise InputError(f"--threads must be from 1 to {usable_cores()}, the cores here, and is {threads}.")
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise InputError(f"{name!r} cannot name a model in an address. Use letters, digits, '_', '-' and '.'.")
    latest_version(folder)
    import_extra("fastapi", "serve")
    uvicorn = import_extra("uvicorn", "serve")
    from pct_tf.deploy.connection import Connection
    from pct_tf.deploy.routes import make_app

    # Before the model is loaded, so that a port in use is reported at once.
    with _listener(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            notice(f"other machines can reach {address}, and this server has no authentication or encryption.")
        # oneDNN keeps kernels for each shape that it meets, which grow to half a gigabyte under mixed requests.
        # Once TensorFlow is loaded, the variable would only change how the caller's later child processes compute.
        if "tensorflow" not in sys.modules:
            os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        versions = Versions(folder, functools.partial(load_version, threads=threads, serves=True), poll_seconds)
        config = uvicorn.Config(
            make_app(versions, name, limits), http=Connection, log_level="warning", access_log=False
        )
        ready(f"http://{f'[{address}]' if ':' in address else address}:{port}/v1/models/{name}")
        uvicorn.Server(config).run([listener])


def _listener(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise InputError(f"a port is a number from 0 to 65535, not {port}.")
    if not host:
        raise InputError("--host is empty. Give an address, such as 127.0.0.1.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from error
    # asyncio does this only for its own sockets. Without it, each response waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
