"""Which runs to do first, so that a limited time settles the most claims."""

import math
from collections.abc import Mapping, Sequence


def choose_runs(
    needs: Sequence[Sequence[str]], seconds: Mapping[str, float], seed_places: Mapping[str, int], budget: float
) -> list[str]:
    """Order the runs that are left, and keep those that fit the budget.

    `needs` lists for each claim the runs without which it has no verdict, and `seconds` the time of each run that is
    not done. The runs that settle the most claims an hour come first. Further seeds follow, a round at a time.
    """
    chosen: dict[str, None] = {}
    missing = [tuple(name for name in runs if name in seconds) for runs in needs]

    def cost(runs: Sequence[str]) -> float:
        return sum(seconds[name] for name in runs)

    def claims_a_second(runs: Sequence[str]) -> float:
        return sum(bool(other) and set(other) <= set(runs) for other in missing) / cost(runs)

    while fitting := [runs for runs in dict.fromkeys(missing) if runs and cost(runs) <= budget]:
        best = max(fitting, key=claims_a_second)
        chosen |= dict.fromkeys(best)
        budget -= cost(best)
        missing = [tuple(name for name in runs if name not in chosen) for runs in missing]

    # What brings a claim nearest to its verdict, and then the seeds that only sharpen one.
    def nearest_claim(name: str) -> float:
        return min((cost(runs) for runs in missing if name in runs), default=math.inf)

    for name in sorted(seconds, key=lambda name: (nearest_claim(name), seed_places[name], seconds[name])):
        if name not in chosen and seconds[name] <= budget:
            chosen[name] = None
            budget -= seconds[name]
    return list(chosen)
