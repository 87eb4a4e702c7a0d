"""The flags that stand for options. They only turn text into values, which the options then check."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from kdrender.options import CommonOptions, Option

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


def _flag(name: str, option: Option, default: Any) -> Decorator:
    spellings, help, metavar = (option.spelling or f"--{name.replace('_', '-')}").split(), option.help, option.metavar
    if default:
        shown = "x".join(map(str, default)) if isinstance(default, tuple) else str(default).removesuffix(".0")
        help = f"{help} [default: {shown}]"
    if not metavar:
        return click.option(*spellings, is_flag=True, default=None, help=help)
    if isinstance(metavar, tuple):

        def complete(_context: object, _parameter: object, typed: str) -> list[str]:
            return [choice for choice in metavar if choice.startswith(typed)]

        return click.option(*spellings, metavar="|".join(metavar), help=help, shell_complete=complete)
    parsers: dict[str, Any] = {"FILE": click.Path(), "DIR": click.Path(), "N|WxH": _sides}
    return click.option(
        *spellings, metavar=metavar, type=str if option.is_text else parsers.get(metavar, numbers), help=help
    )


def flags_for(*records: type) -> Decorator:
    """In their order, but with those that all commands have last."""
    members = [member for record in records for member in fields(record) if member.metadata["option"].help]
    members.sort(key=lambda member: hasattr(CommonOptions, member.name))

    def apply(command: Any) -> Any:
        for member in reversed(members):
            command = _flag(member.name, member.metadata["option"], member.default)(command)
        return command

    return apply


quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
