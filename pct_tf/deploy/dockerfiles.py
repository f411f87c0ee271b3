"""The Dockerfile that stands in each version of an export."""

from importlib import metadata

# The TensorFlow of this release of TensorFlow Serving runs our SavedModel in CI.
SERVING_VERSION = "2.20.0"
SERVER = "server.zip"
_UNTRIED = """\
# The authors of pct_tf have never built or run this image. Try it before you rely on it.
#
#   docker build -t pct . && docker run -p 8501:8501 {}pct"""


def for_saved_model(version: str) -> str:
    """By default the server waits 30 s for an answer, which a long document can exceed on a CPU.

    Batching stays off: the graph packs a request's pairs itself, and a batch would refuse a request above its size.
    """
    return f"""{_UNTRIED.format("-p 8500:8500 ")}
#
# REST is on port 8501, and gRPC on 8500.
# TensorFlow Serving's image is built for amd64 alone. On an ARM machine, such as a Mac, use the LiteRT export.
FROM tensorflow/serving:{SERVING_VERSION}
COPY . /models/pct/{version}
ENV MODEL_NAME=pct
CMD ["--rest_api_timeout_in_ms=600000"]
"""


def for_litert(version: str, tokenizer_library: str) -> str:
    """The image installs all that `pct serve` imports, with the model's libraries as they are here."""
    pinned = " ".join(f"{name}=={metadata.version(name)}" for name in ("ai-edge-litert", tokenizer_library))
    return f"""{_UNTRIED.format("")}
FROM python:3.12-slim-bookworm
RUN pip install --no-cache-dir {pinned} "fastapi<1" "uvicorn<1" "prometheus-client<1"
COPY . /models/pct/{version}
ENV PYTHONPATH=/models/pct/{version}/{SERVER}
USER nobody
EXPOSE 8501
CMD ["python", "-m", "pct_tf", "serve", "/models/pct", "--host", "0.0.0.0"]
"""
