"""Help pages: plain text in sections, which reads the same in a terminal and in the manual."""

import inspect
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from typer.core import TyperCommand, TyperGroup

from .flags import OUTPUT_PANEL, STORE_PANEL
from .output import note

_WIDEST = 100
_TERM_WIDTH = 24
ARGUMENTS_PANEL, _COMMON_PANEL, GENERAL_PANEL = "Arguments", "Common options", "Help"
# Any other panel stands in the middle.
_PLACES = {
    ARGUMENTS_PANEL: -2,
    _COMMON_PANEL: -1,
    OUTPUT_PANEL: 1,
    STORE_PANEL: 2,
    GENERAL_PANEL: 3,
}


class HelpEntry(NamedTuple):
    """A sub-command, argument or flag. `term` shows how it is typed."""

    name: str
    panel: str
    term: str
    text: str


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            _note_repeated_flags(*self.make_parser(ctx).parse_args(list(args))[::2])
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(_page(self, ctx))


class HelpGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(_page(self, ctx))


def _note_repeated_flags(values: Any, typed: Any) -> None:
    for each, times in Counter(typed).items():
        if times > 1 and not each.multiple and (each.secondary_opts or not each.is_flag):
            name, value = max(each.opts, key=len), values[each.name]
            last = (name if value else each.secondary_opts[0]) if each.is_flag else repr(value)
            often = "twice" if times == 2 else f"{times} times"
            note(
                f"{name} takes one value but was given {often}: the last, {last}, was used.",
                "yellow",
            )


def _page(command: Any, context: Any) -> str:
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    prose, examples, common = described(command)
    blocks = [f"Usage: {context.command_path} {usage(command)}"]
    blocks += [textwrap.fill(each, width) for each in prose]
    # An example stays on one line, so that it can be copied.
    blocks.append("\n  ".join(["Examples:", *examples]))
    found = {each.name: each for each in entries(command, context)}
    leading = [found.pop(name)._replace(panel=_COMMON_PANEL) for name in common]
    panels: dict[str, list[str]] = {}
    for each in (*leading, *found.values()):
        panels.setdefault(each.panel, []).append(_definition(each, width))
    for panel in sorted(panels, key=lambda panel: _PLACES.get(panel, 0)):
        blocks.append("\n".join([panel if panel.endswith("?") else f"{panel}:", *panels[panel]]))
    return "\n\n".join(blocks)


def described(command: Any) -> tuple[list[str], list[str], list[str]]:
    """A command's docstring as its prose, its examples, and the flags that its help leads with."""
    prose, examples, common = [], [], []
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        label, *words = paragraph.split()
        if label == "Example:":
            examples.append(" ".join(words))
        elif label == "Common:":
            common += words
        else:
            prose.append(" ".join([label, *words]))
    return prose, examples, common


def usage(command: Any) -> str:
    if isinstance(command, TyperGroup):
        return "COMMAND [OPTIONS]"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    return " ".join([*map(_placeholder, arguments), "[OPTIONS]"])


def entries(command: Any, context: Any) -> Iterator[HelpEntry]:
    for name, each in getattr(command, "commands", {}).items():
        yield HelpEntry(name, each.rich_help_panel, name, described(each)[0][0])
    for each in command.get_params(context):
        if each.param_type_name == "argument":
            yield HelpEntry(each.name, ARGUMENTS_PANEL, _placeholder(each), each.help or "")
            continue
        names = ", ".join(sorted(each.opts, key=len))
        if each.secondary_opts:
            names = f"--[no-]{names.removeprefix('--')}"
        term = names if each.is_flag else f"{names} {_placeholder(each)}"
        panel = each.rich_help_panel or GENERAL_PANEL
        yield HelpEntry(max(each.opts, key=len), panel, term, (each.help or "") + _remark(each))


def _placeholder(parameter: Any) -> str:
    return str(parameter.metavar or parameter.name.upper())


def _remark(option: Any) -> str:
    if option.required:
        return " Required."
    has_default = option.show_default and not option.is_flag and option.default is not None
    return f" Default: {option.default}." if has_default else ""


def _definition(entry: HelpEntry, width: int) -> str:
    term, margin = entry.term, " " * (_TERM_WIDTH + 2)
    body = textwrap.fill(
        " ".join(entry.text.split()),
        max(width, 2 * len(margin)),
        initial_indent=margin,
        subsequent_indent=margin,
        break_on_hyphens=False,
        break_long_words=False,
    )
    if len(term) + 2 > _TERM_WIDTH:
        return f"  {term}\n{body}"
    return f"  {term:<{_TERM_WIDTH}}{body.lstrip()}"
