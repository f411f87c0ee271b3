"""What every download shares: waiting for a busy server, and asking the Hugging Face hub."""

import os
from pathlib import Path
from typing import Any

from urllib3.util import Retry

from pct_tf.progress import notice


class _AnnouncedRetry(Retry):
    def sleep(self, response: Any = None) -> None:
        if response is not None:
            seconds = self.get_retry_after(response) or self.get_backoff_time()
            notice(f"the server is busy ({response.status}), so it is asked again in {seconds:.0f} s.")
        super().sleep(response)


RETRIES = _AnnouncedRetry(
    total=5, connect=1, backoff_factor=1, status_forcelist=(429, 503), raise_on_status=False, retry_after_max=300
)


def answered(error: OSError) -> int | None:
    """The HTTP status behind an error of requests or of the hub's library. None if no server answered."""
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return next((response.status_code for response in responses if response is not None), None)


def hub_download(repository: str, file: str, revision: str | None, kind: str = "model") -> Path:
    """The file's path in the hub's cache. Its library sends the user's token, to the hub alone."""
    from huggingface_hub import get_session, hf_hub_download

    # The library retries a failed connection and a 503, but not a 429. Its session is the whole program's, so our
    # retry settings are taken out again afterwards.
    before = {adapter: adapter.max_retries for adapter in get_session().adapters.values()}  # type: ignore[attr-defined]
    try:
        for adapter in before:
            adapter.max_retries = RETRIES.new(connect=0, read=False, status_forcelist=(429,))  # type: ignore[attr-defined]
        hub = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
        return Path(hf_hub_download(repository, file, repo_type=kind, revision=revision, endpoint=hub))
    finally:
        for adapter, retries in before.items():
            adapter.max_retries = retries  # type: ignore[attr-defined]
