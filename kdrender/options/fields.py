"""The dataclass fields that declare options. Each carries its default, its check and its help."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any, NamedTuple

from kdrender.checks import Check, checked_field, one_of, switch


class Option(NamedTuple):
    """What is known of an option besides its default and its check. It is kept in the metadata of its field."""

    help: str  # an option without any has no flag
    metavar: str | tuple[str, ...] = ""  # what `--help` calls its value, or a tuple of the choices. A switch has none
    table: str | None = None  # the table of a scene file that may set it. A `.kdt` can set no other options
    changes_film: bool = True  # then a checkpoint is refused if it was rendered with another value
    is_text: bool = False  # its flag's value stays text, even if it looks like a number
    repeats: bool = False  # its flag may be given several times
    spelling: str = ""  # its flag, where that does not follow from its name


def option(default: Any, check: Check, metavar: str | tuple[str, ...], help: str, **details: Any) -> Any:
    """Return the dataclass field of an option. `details` are further fields of its `Option`."""
    return checked_field(default, check, option=Option(help, metavar, **details))


def choice(default: str | None, names: Iterable[str], help: str, **details: Any) -> Any:
    """Return the field of an option whose value is one of these names."""
    return option(default, one_of(*names), tuple(names), help, **details)


def toggle(help: str, **details: Any) -> Any:
    """Return the field of a switch that is off by default."""
    return option(False, switch, "", help, **details)


def options_of(record: type) -> dict[str, Option]:
    """Return the `Option` of each field of a class of options, by its name."""
    return {member.name: member.metadata["option"] for member in fields(record)}
