"""The one error and the one warning that users see."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class KdrenderError(Exception):
    """A failure, told in one line: the file, the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class UsageError(KdrenderError):
    """Options that make no sense, whatever the input holds."""


class KdrenderWarning(UserWarning):
    """Something was lost or looks wrong, and the work went on."""


def printable(text: str) -> str:
    """Text from a file must not steer the terminal or break a message's one line."""
    return "".join(character if character.isprintable() else "?" for character in text)


def warn(message: str) -> None:
    warnings.warn(printable(message), KdrenderWarning, stacklevel=2)


@contextmanager
def explaining(path: object, action: str, remedy: str) -> Iterator[None]:
    """Turn the operating system's refusal into our one line."""
    try:
        yield
    except OSError as error:
        raise KdrenderError(f"{path}: cannot {action} ({error.strerror or error}); {remedy}") from error
