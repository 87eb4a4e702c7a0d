"""What a command shows while it runs, and how it ends."""

import logging
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from kdrender import progress, signals
from kdrender.errors import KdrenderError, KdrenderWarning, UsageError, is_lack_of_memory, out_of_memory


class Terminated(KeyboardInterrupt):
    """An ending by the signal whose number is its argument. It unwinds as Ctrl-C does, and leaves nothing behind."""


def say(message: str) -> None:
    """Write a line above any progress bar. tqdm is not imported for it, since memory may have run out."""
    write = sys.modules["tqdm"].tqdm.write if "tqdm" in sys.modules else print
    write(f"kdrender: {message}", file=sys.stderr)


@contextmanager
def _bar(name: str, total: int, unit: str) -> Iterator[progress.Advance]:
    """Show a phase's progress as a bar.

    A phase that is soon over shows nothing, and does not wait for tqdm's import.
    """
    due = time.monotonic() + 0.3
    done = 0
    bar = None

    def advance(amount: int) -> None:
        nonlocal done, bar
        done += amount
        if bar is not None:
            bar.update(amount)
        elif time.monotonic() > due:
            from tqdm import tqdm

            shown = tqdm(
                desc=name,
                total=total,
                initial=done,
                unit=unit if unit == "B" else f" {unit}",
                unit_scale=total >= 1000,
                leave=False,
            )
            bar = stack.enter_context(shown)

    with ExitStack() as stack:
        yield advance


class _Notices(logging.Handler):
    """A handler that shows the library's log as the command's own lines."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def _endings() -> dict[signal.Signals, Terminated]:
    """Return the exception for each signal that ends a command. A signal that is ignored, as by nohup, stays so."""
    return {number: Terminated(number) for number in signals.ENDINGS if signal.getsignal(number) != signal.SIG_IGN}


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Show the block's progress and warnings, and turn its failure into one line and an exit status."""
    with _showing_progress(quiet), _exiting_on_failure(), signals.raising(_endings()), _showing_warnings():
        yield


@contextmanager
def _showing_progress(quiet: bool) -> Iterator[None]:
    """Show the block's bars and notices. A log gets no bars. If `quiet`, show only the notices that are warnings."""
    notices = _Notices(logging.WARNING if quiet else logging.INFO)
    logger = logging.getLogger("kdrender")
    logger.setLevel(logging.INFO)
    logger.addHandler(notices)
    token = progress.reporter.set(_bar if sys.stderr.isatty() and not quiet else progress.silent)
    try:
        yield
    finally:
        progress.reporter.reset(token)
        logger.removeHandler(notices)


@contextmanager
def _showing_warnings() -> Iterator[None]:
    """Show each of our warnings as one line, and none of the libraries'."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", KdrenderWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        yield


@contextmanager
def _exiting_on_failure() -> Iterator[None]:
    """Exit with 2 for bad options, with 1 for another failure, and with 128 plus its number for a signal."""
    try:
        yield
    except KdrenderError as error:
        say(f"error: {error}")
        raise click.exceptions.Exit(2 if isinstance(error, UsageError) else 1) from None
    except Exception as error:
        if not is_lack_of_memory(error):
            raise  # it is a bug, and its traceback is wanted
        remedy = "use a lower resolution, fewer workers or a smaller --max-memory"
        say(f"error: {out_of_memory('the command', remedy)}")
        raise click.exceptions.Exit(1) from None
    except KeyboardInterrupt as interrupt:
        say("interrupted")
        number = interrupt.args[0] if isinstance(interrupt, Terminated) else signal.SIGINT
        raise click.exceptions.Exit(128 + number) from None
