"""Comparing today's output with what a release recorded."""

import math
import re

NUMBER = re.compile(r"(\d+\.?\d*(?:e[-+]?\d+)?)")


def differences(recorded, now, path=""):
    """Where `now` departs from `recorded`. It may add keys, and differ by rounding noise."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        for key, value in recorded.items():
            if key in now:
                yield from differences(value, now[key], f"{path}/{key}")
            else:
                yield f"{path}/{key} is gone"
    elif isinstance(recorded, list) and isinstance(now, list):
        for index, pair in enumerate(zip(recorded, now, strict=False)):
            yield from differences(*pair, f"{path}/{index}")
        if len(recorded) != len(now):
            yield f"{path} had {len(recorded)} items, and has {len(now)}"
    elif not alike(recorded, now):
        yield f"{path}\n   was {recorded!r}\n   now {now!r}"


def alike(recorded, now):
    if isinstance(recorded, str) and isinstance(now, str):
        old, new = NUMBER.split(recorded), NUMBER.split(now)
        numbers = zip(map(float, old[1::2]), map(float, new[1::2]), strict=True)
        return old[::2] == new[::2] and all(alike(*pair) for pair in numbers)
    if {type(recorded), type(now)} in ({float}, {float, int}):
        return math.isclose(recorded, now, rel_tol=1e-8, abs_tol=1e-14 * (0 in (recorded, now)))
    return type(recorded) is type(now) and recorded == now
