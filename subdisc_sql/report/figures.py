"""How figures read in a table or a sentence."""

import math

_SMALLEST_P = 0.001
_DIGITS = 4


def whole(value: float) -> str:
    return f"{value:,.0f}"


def tenths(value: float) -> str:
    return f"{value:,.1f}"


def thousandths(value: float) -> str:
    return f"{value:.3f}"


def percent(share: float) -> str:
    """Near the ends it takes more digits, so that only none reads 0% and only all reads 100%."""
    margin = 100 * min(abs(share), abs(1 - share))
    decimals = 1 - math.floor(math.log10(margin)) if 1e-6 < margin < 1 else 1
    return f"{share:.{decimals}%}"


def number(value: float) -> str:
    """Four significant digits, or all the digits before the point."""
    return whole(value) if 10 ** (_DIGITS - 1) <= abs(value) < 1e15 else f"{value:.{_DIGITS}g}"


def times(ratio: float) -> str:
    return f"{whole(ratio)}x" if ratio >= 100 else f"{ratio:.{1 if ratio >= 10 else 2}f}x"


def p_value(value: float) -> str:
    return f"<{_SMALLEST_P}" if value < _SMALLEST_P else thousandths(value)
