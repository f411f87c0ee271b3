from tests.release.conftest import environment, present, third_release  # noqa: F401
