"""What every download shares: waiting for a busy server, and asking the Hugging Face hub."""

import os
import re
import traceback
from pathlib import Path
from typing import Any

from urllib3.util import Retry

from pct_tf.progress import notice

# The hub counts requests in windows of five minutes.
_LONGEST_WAIT = 300
_XET_CAUSES = {
    "403": "refused the download (403). A firewall or proxy must allow *.xethub.hf.co",
    "404": "did not find a file that the hub lists (404). Try again later",
    "429": "limits requests (429). Wait five minutes, or raise the limit with `hf auth login` or HF_TOKEN",
}


class XetError(OSError):
    """The hub answered, but Xet, the service that stores its large files, did not give the file."""


def stated_wait(headers: Any) -> int | None:
    """The seconds until the hub's rate limit lifts, which it gives as `t=` in `RateLimit` and not in `Retry-After`."""
    return int(found[1]) if (found := re.search(r"\bt=(\d{1,9})", headers.get("RateLimit", ""))) else None


class _AnnouncedRetry(Retry):
    def get_retry_after(self, response: Any) -> float | None:
        wait = stated_wait(response.headers) if response.status == 429 else None
        return super().get_retry_after(response) if wait is None else min(wait, _LONGEST_WAIT)

    def sleep(self, response: Any = None) -> None:
        if response is not None:
            seconds = self.get_retry_after(response) or self.get_backoff_time()
            notice(f"the server is busy ({response.status}), so it is asked again in {seconds:.0f} s.")
        super().sleep(response)


RETRIES = _AnnouncedRetry(
    total=5,
    connect=1,
    backoff_factor=1,
    status_forcelist=(429, 503),
    raise_on_status=False,
    retry_after_max=_LONGEST_WAIT,
)


def _response(error: OSError) -> Any:
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return next((response for response in responses if response is not None), None)


def answered(error: OSError) -> int | None:
    """The HTTP status behind an error of requests or of the hub's library. None if no server answered."""
    return None if (response := _response(error)) is None else response.status_code


def when_to_retry(error: OSError) -> str:
    """A sentence on when a server that answered with an error may be asked again."""
    wait = stated_wait(_response(error).headers) if answered(error) == 429 else None
    return "Try again later" if wait is None else f"Try again in {wait} s, when its rate limit lifts"


def _xet_error(error: Exception) -> XetError | None:
    """Xet's client raises built-in errors, which have the HTTP status only in their text."""
    in_xet = any(frame.name == "xet_get" for frame in traceback.extract_tb(error.__traceback__))
    if not in_xet or getattr(error, "errno", None):
        return None
    found = re.search(r"error \((\d{3}) ", str(error))
    status = found[1] if found else str(answered(error) or "") if isinstance(error, OSError) else ""
    other = f"answered {status}" if status else f"failed ({error!s:.120}). A firewall must allow *.xethub.hf.co"
    return XetError(
        f"the hub was reached, but its storage service Xet {_XET_CAUSES.get(status, other)}. "
        "To download without Xet, set HF_HUB_DISABLE_XET=1"
    )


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
    except (OSError, RuntimeError) as error:
        if of_xet := _xet_error(error):
            raise of_xet from error
        raise
    finally:
        for adapter, retries in before.items():
            adapter.max_retries = retries  # type: ignore[attr-defined]
