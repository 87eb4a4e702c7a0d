"""The flags that stand for options. They only turn text into values, which the options then check."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from itertools import accumulate
from typing import Any

import click

from kdrender.options import HEADINGS, CommonOptions, Option

Decorator = Callable[[Any], Any]


def _number(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def numbers(text: str) -> Any:
    """One number, or a list of them. Anything else stays text, for the option's check to take or refuse."""
    parts = [_number(part) for part in text.split(",")]
    if any(isinstance(part, str) for part in parts):
        return text
    return parts if len(parts) > 1 else parts[0]


def _sides(text: str) -> Any:
    return numbers(text.lower().replace("x", ","))


_PARSERS: dict[str, Any] = {"N|WxH": _sides} | dict.fromkeys(("FILE", "DIR", "FILE|DIR"), click.Path())


class _Flag(click.Option):
    def __init__(self, *arguments: Any, heading: str, **details: Any) -> None:
        super().__init__(*arguments, **details)
        self.heading = heading


class CommandWithHeadings(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [parameter for parameter in self.get_params(ctx) if isinstance(parameter, click.Option)]
        for heading in HEADINGS:
            flags = [flag for flag in options if getattr(flag, "heading", HEADINGS[-1]) == heading]
            with formatter.section(heading):
                formatter.write_dl([record for flag in flags if (record := flag.get_help_record(ctx))])


def _flag(name: str, option: Option, default: Any, heading: str) -> Decorator:
    flag = partial(click.option, cls=_Flag, heading=heading)
    spellings, help, metavar = (option.spelling or f"--{name.replace('_', '-')}").split(), option.help, option.metavar
    if default:
        shown = "x".join(map(str, default)) if isinstance(default, tuple) else str(default).removesuffix(".0")
        help = f"{help} [default: {shown}]"
    if not metavar:
        return flag(*spellings, is_flag=True, default=None, help=help)
    if isinstance(metavar, tuple):

        def complete(_context: object, _parameter: object, typed: str) -> list[str]:
            return [choice for choice in metavar if choice.startswith(typed)]

        return flag(*spellings, metavar="|".join(metavar), help=help, shell_complete=complete)
    return flag(*spellings, metavar=metavar, type=str if option.is_text else _PARSERS.get(metavar, numbers), help=help)


def flags_for(*records: type) -> Decorator:
    """In their order, but with those that all commands have last. A heading lasts until the next."""
    members = [member for record in records for member in fields(record) if member.metadata["option"].help]
    members.sort(key=lambda member: hasattr(CommonOptions, member.name))
    headings = list[str](
        accumulate((member.metadata["option"].heading for member in members), lambda last, own: own or last)
    )

    def apply(command: Any) -> Any:
        for member, heading in zip(reversed(members), reversed(headings), strict=True):
            command = _flag(member.name, member.metadata["option"], member.default, heading)(command)
        return command

    return apply


quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
