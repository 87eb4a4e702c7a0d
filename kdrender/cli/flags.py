"""Makes the flags that stand for options. They only turn text into values, which the options then check."""

from collections.abc import Callable
from dataclasses import Field, fields
from functools import partial
from typing import Any

import click

from kdrender.options.fields import Option

Decorator = Callable[[Any], Any]


def _number(text: str) -> Any:
    """Return the integer or the float that a text spells, or else the text itself."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def numbers(text: str) -> Any:
    """Return one number, or a list of them. Anything else stays text, for the option's check to take or refuse."""
    parts = [_number(part) for part in text.split(",")]
    if any(isinstance(part, str) for part in parts):
        return text
    return parts if len(parts) > 1 else parts[0]


def _sides(text: str) -> Any:
    """Return the numbers of a resolution, such as `800x600`."""
    return numbers(text.lower().replace("x", ","))


def _parser_for(option: Option) -> Any:
    """Return click's `type` for an option's value, which its metavar implies."""
    if option.is_text:
        return str
    if option.metavar in ("FILE", "DIR", "FILE|DIR"):
        return click.Path()
    return _sides if option.metavar == "N|WxH" else numbers


def _flag(member: Field[Any]) -> Decorator:
    """Return the decorator that adds an option's flag to a command. A flag that is not given has the value None."""
    option: Option = member.metadata["option"]
    spellings = option.spelling.split() or [f"--{member.name.replace('_', '-')}"]
    flag = partial(click.option, *spellings, help=_help(option, member.default))
    metavar = option.metavar
    if not metavar:
        return flag(is_flag=True, default=None)
    if isinstance(metavar, tuple):

        def complete(_context: object, _parameter: object, typed: str) -> list[str]:
            return [choice for choice in metavar if choice.startswith(typed)]

        return flag(metavar="|".join(metavar), shell_complete=complete)
    if option.repeats:
        flag = partial(flag, multiple=True, callback=lambda _context, _parameter, given: given or None)
    return flag(metavar=metavar, type=_parser_for(option))


def _help(option: Option, default: Any) -> str:
    """Return an option's help, with its default unless that is none, off or zero, or the help gives it in words."""
    if not default or "[default:" in option.help:
        return option.help
    shown = "x".join(map(str, default)) if isinstance(default, tuple) else str(default).removesuffix(".0")
    return f"{option.help} [default: {shown}]"


def flags_for(*records: type) -> Decorator:
    """Return the decorator that gives a command a flag for each option of these classes."""
    decorators = [_flag(member) for record in records for member in fields(record) if member.metadata["option"].help]

    def apply(command: Any) -> Any:
        for decorator in decorators:
            command = decorator(command)
        return command

    return apply


quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
