"""The server is tested on the exports of tests/export."""

from tests.export.conftest import litert, make_run, model, run, version  # noqa: F401
