"""The bounds of setup.cfg, and the tested versions that the Makefile and the notebooks install."""

import pytest
from packaging.requirements import Requirement

from colab import setup_environment
from pct_tf.errors import InputError
from pct_tf.training.runtime import check_versions

ALLOWED = {each.name: each.specifier for each in map(Requirement, setup_environment.requirements("dev"))}


@pytest.mark.parametrize(("name", "version"), [("numpy", "2.6.0"), ("scipy", "1.11.1"), ("scipy", "1.11.2")])
def test_a_version_that_breaks_us_is_not_allowed(name, version):
    assert version not in ALLOWED[name]


def test_a_numpy_that_came_in_later_is_named_before_tensorflow_fails_on_it():
    check_versions({"numpy": "2.5.5"})
    with pytest.raises(InputError, match=r"NumPy 2\.6\.0.*numpy<2\.6"):
        check_versions({"numpy": "2.6.0"})


@pytest.mark.parametrize("device", ["cpu", "gpu", "tpu"])
def test_the_notebooks_install_a_tested_version_of_every_requirement(device, tmp_path):
    installs = setup_environment.commands(device, tmp_path)[1:]
    (file,) = {command[command.index("--constraint") + 1] for command in installs}
    with open(file) as lines:
        pins = [Requirement(line.strip()) for line in lines if not line.startswith("#")]
    assert {pin.name for pin in pins} >= ALLOWED.keys()
    for pin in pins:
        (exact,) = pin.specifier
        assert exact.operator == "==" and exact.version in ALLOWED.get(pin.name, [exact.version])
