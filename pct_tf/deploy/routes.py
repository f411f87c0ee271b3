"""TensorFlow Serving's REST routes, as a FastAPI application."""

import asyncio
import gzip
import io
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from pct_tf.deploy.batcher import Batcher, QueueFull
from pct_tf.deploy.limits import Limits
from pct_tf.deploy.metrics import Metrics
from pct_tf.deploy.protocol import TooLarge, parse_request, signature_def
from pct_tf.deploy.signature_names import SIGNATURE, Columns
from pct_tf.deploy.versions import Version, Versions
from pct_tf.deploy.workload import request_work
from pct_tf.errors import InputError

_BODY_SECONDS = 30.0
_PROBE = b'{"instances": [{"premise": "It rains.", "hypothesis": "It is wet."}]}'


class _Digits(StringConvertor):
    """Kept as text, since Python refuses to read a very long number."""

    regex = "[0-9]+"


register_url_convertor("digits", _Digits())


def make_app(versions: Versions, name: str, limits: Limits) -> FastAPI:
    batcher = Batcher(limits.max_queue)
    metrics, has_failed = Metrics(versions, batcher), False

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(batcher.work()), asyncio.create_task(versions.watch())]
        yield
        for task in tasks:
            task.cancel()

    def asked_version(request: Request) -> Version:
        current = versions.current
        if request.path_params.get("version", str(current.number)).lstrip("0") != str(current.number).lstrip("0"):
            raise HTTPException(404)
        return current

    async def status(request: Request) -> JSONResponse:
        states = [_state(asked_version(request).number, "AVAILABLE", "OK", "")]
        if "version" not in request.path_params:
            cause = "it would not load. The server's log has the cause."
            states += [_state(number, "END", "UNKNOWN", cause) for number in versions.failed]
        return JSONResponse({"model_version_status": states})

    async def metadata(request: Request) -> JSONResponse:
        number, model = asked_version(request)
        signature = signature_def(model.tensor_names, len(model.manifest["labels"]))
        return JSONResponse(
            {
                "model_spec": {"name": name, "signature_name": "", "version": str(number)},
                "metadata": {"signature_def": {"signature_def": {SIGNATURE: signature}}},
            }
        )

    async def predict(request: Request) -> JSONResponse:
        nonlocal has_failed
        start, version = time.monotonic(), asked_version(request)
        manifest = version.model.manifest
        parsed = parse_request(await _body(request, limits.max_body_bytes), manifest.get("columns", {}), limits.rows)
        if (work := request_work(version.model, parsed.columns)) > limits.max_work:
            raise TooLarge(
                f"the model would read about {work:,} characters for this request, and the limit is "
                f"{limits.max_work:,}. Split it, or start the server with a higher --max-work."
            )
        outputs = await _while_connected(request, batcher.submit(version.predict, parsed.columns, work))
        response = JSONResponse(
            parsed.response(outputs) | {"labels": manifest["labels"], "version": str(version.number)}
        )
        metrics.record_answers(outputs["label"], time.monotonic() - start)
        has_failed = False
        return response

    async def health(request: Request) -> JSONResponse:
        """After a failure, the model must answer a pair to count as well again."""
        nonlocal has_failed
        if has_failed:
            with suppress(Exception):
                await batcher.submit(versions.current.predict, parse_request(_PROBE, {}, 1).columns)
                has_failed = False
        status = {"status": "failing" if has_failed else "ok", "version": str(versions.current.number)}
        return JSONResponse(status, 503 if has_failed else 200)

    async def prometheus(request: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def refuse(request: Request, error: Exception) -> JSONResponse:
        nonlocal has_failed
        headers = error.headers if isinstance(error, HTTPException) else None
        match error:
            case HTTPException(status_code=404 | 405 as code):
                cause = (
                    f"no such route. Version {versions.current.number} of the model {name} is served: "
                    f"POST /v1/models/{name}:predict, GET /v1/models/{name} and GET /v1/models/{name}/metadata."
                )
            case HTTPException(status_code=code, detail=cause):
                pass
            case InputError():
                code, cause = 413 if isinstance(error, TooLarge) else 400, str(error)
            case ClientDisconnect():
                code, cause = 400, "the connection was closed."
            case QueueFull():
                code, cause = 503, f"the queue of {limits.max_queue:,} pairs is full. Try again later."
                headers = {"Retry-After": "1"}
            case _:
                code, cause, has_failed = 500, "the model failed. The server's log has the cause.", True
                headers = {"Connection": "close"}  # which uvicorn does after it has logged the cause
        if request.scope["path"].endswith(":predict"):
            metrics.requests.labels(code).inc()
        return JSONResponse({"error": cause}, code, headers)

    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    for prefix in (f"/v1/models/{name}", f"/v1/models/{name}/versions/{{version:digits}}"):
        app.add_api_route(f"{prefix}:predict", predict, methods=["POST"])
        app.add_api_route(prefix, status)
        app.add_api_route(f"{prefix}/metadata", metadata)
    app.add_api_route("/health", health)
    # The second is the path that TensorFlow Serving's documentation configures.
    for path in ("/metrics", "/monitoring/prometheus/metrics"):
        app.add_api_route(path, prometheus)
    for kind in (HTTPException, InputError, ClientDisconnect, QueueFull, Exception):
        app.add_exception_handler(kind, refuse)
    return app


def _state(version: int, state: str, code: str, cause: str) -> dict[str, Any]:
    return {"version": str(version), "state": state, "status": {"error_code": code, "error_message": cause}}


async def _body(request: Request, limit: int) -> bytes:
    """Counted as it arrives, since a chunked body declares no length."""
    body, declared = bytearray(), int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            if declared <= limit:
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        break
    except TimeoutError:
        cause = f"the body did not arrive within {_BODY_SECONDS:g} seconds."
        raise HTTPException(408, cause, {"Connection": "close"}) from None
    if max(declared, len(body)) > limit:
        raise HTTPException(413, f"the body is larger than the limit of {limit:,} bytes. Split the request.")
    return await asyncio.to_thread(_unzipped, body, limit) if body.startswith(b"\x1f\x8b") else bytes(body)


def _unzipped(body: bytearray, limit: int) -> bytes:
    try:
        with gzip.open(io.BytesIO(body)) as file:
            content = file.read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"the body is a damaged or cut gzip stream ({error}).") from None
    if len(content) > limit:
        raise HTTPException(413, f"the body unpacks to more than the limit of {limit:,} bytes. Split the request.")
    return content


async def _while_connected(request: Request, answer: "asyncio.Future[Columns]") -> Columns:
    """The work of a client that gives up is dropped, so that the model works for those who still wait."""
    # With the body read, the only message left to come is that of a closed connection.
    closed: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, closed], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        closed.cancel()
