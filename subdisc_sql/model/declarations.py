"""How an option is declared. Its flag, keyword, help, validation and stored value follow.

An option is an annotation on a field of a dataclass or a `TypedDict`:

    depth: Annotated[int, Option("Search", "D", "The most conditions.", Whole(1, 50))] = 3
"""

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from subdisc_sql.errors import InputError, unknown

Function = TypeVar("Function", bound=Callable[..., Any])


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


@dataclass(frozen=True)
class Whole:
    """Checks that a value is a whole number in a range."""

    lowest: int
    highest: float = math.inf

    def __call__(self, name: str, value: Any) -> int:
        if isinstance(value, Integral) and self.lowest <= int(value) <= self.highest:
            return int(value)
        allowed = f"from {self.lowest} to {self.highest:,}"
        if self.highest == math.inf:
            allowed = f"of at least {self.lowest}"
        raise InputError(f"{flag(name)} is a whole number {allowed}, not {value!r}.")


@dataclass(frozen=True)
class Number:
    """Checks that a value is a number that `holds`, which `wording` puts in words."""

    wording: str
    holds: Callable[[float], bool] = math.isfinite

    def __call__(self, name: str, value: Any) -> float:
        if isinstance(value, Real) and self.holds(float(value)):
            return float(value)
        raise InputError(f"{flag(name)} {self.wording}, not {value!r}.")


FRACTION = Number("is a fraction from 0 to 1, such as 0.05", lambda value: 0 <= value <= 1)


@dataclass(frozen=True)
class Option:
    """What the annotation of an option says.

    `allowed` lists its choices, or is a function of its name and a value that returns the value
    checked. `shown` words a default that the field's own value does not tell. A `negatable` switch
    also has a --no- flag. An option that has no effect on a run is not stored with it, unless
    `still` says what later use it has.
    """

    panel: str
    metavar: str | None
    help: str
    allowed: tuple[str, ...] | Callable[[str, Any], Any] = ()
    shown: str | None = None
    negatable: bool = False
    still: str | None = None


@dataclass(frozen=True)
class Declared:
    """An option with its field's name and default, and the `kind` of each value that it takes."""

    name: str
    option: Option
    kind: Any
    is_repeatable: bool
    default: Any

    @property
    def choices(self) -> tuple[str, ...]:
        return () if callable(self.option.allowed) else self.option.allowed

    @property
    def help(self) -> str:
        """What it does, whether it is repeatable, and its default."""
        defaults = self.default if self.is_repeatable else [self.default]
        shown = self.option.shown or " and ".join(
            f"{each:g}" if isinstance(each, float) else str(each)
            for each in defaults or ()
            if each and each is not True
        )
        repeatable = " Repeatable." if self.is_repeatable else ""
        return self.option.help + repeatable + (f" Default: {shown}." if shown else "")

    @property
    def annotation(self) -> Any:
        """The type of the keyword argument. None stands for an option left out."""
        if self.kind is Any:
            return Any
        one: Any = Literal[self.choices] if self.choices else self.kind
        return one | Sequence[one] | None if self.is_repeatable else one | None

    def checked(self, value: Any) -> Any:
        if not self.is_repeatable:
            return self._checked_one(value)
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        return tuple(dict.fromkeys(map(self._checked_one, value if is_list else [value])))

    def _checked_one(self, value: Any) -> Any:
        if callable(self.option.allowed):
            return self.option.allowed(self.name, value)
        if self.choices and value not in self.choices:
            what = self.name if self.name == "method" else flag(self.name)
            raise unknown(what, str(value), self.choices)
        if self.kind is bool and value not in (True, False):
            raise InputError(f"{self.name} is True or False, not {value!r}.")
        return self.kind(value) if self.kind in (str, bool) else value


Declarations = Mapping[str, Declared]


def declared(
    owner: type,
    *,
    only: Collection[str] | None = None,
    omit: Collection[str] = (),
    panel: str | None = None,
) -> dict[str, Declared]:
    """The options that a class declares, by name. `panel` moves them all to one panel of help."""
    found = {}
    for name, annotation in owner.__annotations__.items():
        if hasattr(annotation, "__metadata__") and name not in omit and name in (only or [name]):
            kind, option = get_args(annotation)
            if get_origin(kind) in (Union, UnionType):
                [kind] = set(get_args(kind)) - {NoneType}
            is_repeatable = get_origin(kind) in (tuple, Sequence)
            found[name] = Declared(
                name,
                replace(option, panel=panel or option.panel),
                get_args(kind)[0] if is_repeatable else kind,
                is_repeatable,
                getattr(owner, name, None),
            )
    return found


def checked(
    declarations: Declarations, given: Mapping[str, Any], what: str = "option"
) -> dict[str, Any]:
    """The options that the caller set, validated. None stands for an option left out."""
    for name in given.keys() - declarations.keys():
        raise unknown(what, name, declarations)
    return {
        name: declarations[name].checked(value)
        for name, value in given.items()
        if value is not None
    }


def takes(*declarations: Declarations) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in the signature and docstring that `help` shows.

    Editors that do not run the code read the same from `subdisc_sql.commands.keywords`.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        options = [
            each
            for group in declarations
            for each in group.values()
            if each.name not in signature.parameters
        ]
        keywords = [
            inspect.Parameter(
                each.name, rest.KEYWORD_ONLY, default=None, annotation=each.annotation
            )
            for each in options
        ]
        function.__signature__ = signature.replace(parameters=[*own, *keywords, rest])  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(
            [
                inspect.cleandoc(function.__doc__ or ""),
                "\nOptions:",
                *(f"    {each.name}: {each.help}" for each in options),
            ]
        )
        return function

    return decorate
