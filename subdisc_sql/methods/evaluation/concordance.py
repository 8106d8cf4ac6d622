"""Harrell's concordance, from groups of rows that share a prediction and a time."""

import numpy as np

from subdisc_sql.arrays import Floats, Ints


def concordance(risks: Floats, times: Floats, events: Floats, weights: Floats) -> float | None:
    """Of the pairs in which one row had the event first, the share in which it had the higher risk.

    A group weighs `weights`, of which `events` had the event. Equal risks count half. A row that
    was censored at the time of an event outlasted it.
    """
    ranks, moments = (np.unique(each, return_inverse=True)[1] for each in (risks, times))
    # Each group becomes its events, and then its censored rows half a step later.
    ranks, moments = np.tile(ranks, 2), np.concatenate([2 * moments, 2 * moments + 1])
    weights, events = np.concatenate([events, weights - events]), np.append(events, 0 * events)

    def pairs(strata: Ints, firsts: Floats, seconds: Floats) -> float:
        """The weight of the pairs within strata in which the second outlasts the first."""
        span = moments.max() + 1
        keys = strata * span + moments
        order = np.argsort(keys, kind="stable")
        up_to = np.append(0, seconds[order].cumsum())
        start, end = (np.searchsorted(keys[order], x) for x in (keys + 1, (strata + 1) * span))
        return float(firsts @ (up_to[end] - up_to[start]))

    if (comparable := pairs(0 * ranks, events, weights)) <= 0:
        return None
    agreeing = pairs(ranks, events, weights) / 2
    # Two different ranks first differ in exactly one bit.
    for bit in range(int(ranks.max()).bit_length()):
        is_higher = ranks >> bit & 1
        agreeing += pairs(ranks >> bit + 1, events * is_higher, weights * (1 - is_higher))
    return agreeing / comparable
