"""A server in a thread, with a client on loopback."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import uvicorn

from pct_tf.deploy.connection import Connection
from pct_tf.deploy.limits import Limits
from pct_tf.deploy.routes import make_app
from pct_tf.deploy.versions import Version

PAIR = {"premise": "The dog runs.", "hypothesis": "The dog never runs.", "language": "en"}
GOOD = {"instances": [PAIR]}
PREDICT = "/v1/models/pct:predict"


def stand_in(predict, searches=False):
    return SimpleNamespace(predict=predict, manifest={"labels": ["a"], "run": {"settings": {"search": searches}}})


def fixed(model):
    return SimpleNamespace(current=Version(3, model), failed={}, watch=lambda: asyncio.sleep(0))


@contextmanager
def serving(versions, **limits):
    app = make_app(versions, "pct", Limits(**limits))
    server = uvicorn.Server(uvicorn.Config(app, http=Connection, log_config=None, timeout_keep_alive=600))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
