"""Twenty steps of the paper's recipes follow an independent PyTorch loop on the stock model."""

import pytest

from experiments import check_update
from tests import tiny

pytestmark = pytest.mark.slow

# history.csv gives a loss to six digits.
BOUNDS = {"loss": 1e-4, "logits": 2e-5, "probabilities": 5e-6}
# For each case, a preset and what the PyTorch side does otherwise.
RIGHT = {preset: (preset, {}) for preset in check_update.RECIPES} | {"stock": ("stock", {})}
WRONG = {
    "a warm-up one step longer": ("paper-fullshot", {"warmup": 0.15}),
    "a decay of a constant rate": ("paper-large", {"decays": True}),
}


@pytest.fixture(scope="module")
def differences(peer_python, tiny_model, tmp_path_factory):
    pairs, jobs, ours = tiny.labelled(tiny.make_pairs(660)), {}, {}
    for preset, _ in RIGHT.values():
        recipe = ("paper-fullshot", None, True) if preset == "stock" else (preset,)
        jobs[preset], ours[preset] = check_update.train_ours(
            tmp_path_factory.mktemp(preset), tiny_model, pairs, *recipe
        )
        assert len(ours[preset]["losses"]) == 20
    cases = RIGHT | WRONG
    asked = [{**jobs[preset], "recipe": jobs[preset]["recipe"] | change} for preset, change in cases.values()]
    with pytest.MonkeyPatch.context() as patch:
        # More threads only wait for each other on a model this small.
        patch.setenv("OMP_NUM_THREADS", "1")
        results = check_update.train_in_pytorch(peer_python, asked)
    return {
        case: check_update.differences(ours[cases[case][0]], theirs)
        for case, theirs in zip(cases, results, strict=True)
    }


@pytest.mark.parametrize("case", RIGHT)
def test_each_loss_and_the_final_logits_are_pytorchs(case, differences):
    found = differences[case]
    assert all(found[name] < bound for name, bound in BOUNDS.items()), found
    assert found["logits_moved"] > 100 * BOUNDS["logits"]


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_schedule_is_seen(case, differences):
    found = differences[case]
    assert all(found[name] > 10 * bound for name, bound in BOUNDS.items()), found
