"""The Dockerfile that stands in each version of an export."""

_UNTRIED = "# The authors of pct_tf have never built or run this image. Try it before you rely on it."


def for_saved_model(version: str, tensorflow: str) -> str:
    return f"""{_UNTRIED}
#
#   docker build -t pct . && docker run -p 8501:8501 pct
#
# The server must be no older than TensorFlow {tensorflow}, which wrote this model.
ARG TAG=latest
FROM tensorflow/serving:$TAG
COPY . /models/pct/{version}
ENV MODEL_NAME=pct
CMD ["--enable_batching"]
"""


def for_litert(version: str, tokenizer_library: str) -> str:
    """The image installs all that `pct serve` imports for such an export."""
    return f"""{_UNTRIED}
#
#   docker build --build-context pct=YOUR_PCT_TF_CHECKOUT -t pct . && docker run -p 8501:8501 pct
FROM python:3.12-slim
RUN pip install --no-cache-dir ai-edge-litert {tokenizer_library} fastapi uvicorn prometheus-client
WORKDIR /app
COPY --from=pct pct_tf pct_tf
COPY . /models/pct/{version}
USER nobody
EXPOSE 8501
CMD ["python", "-m", "pct_tf", "serve", "/models/pct", "--host", "0.0.0.0"]
"""
