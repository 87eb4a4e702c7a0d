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
    """SIGTERM and SIGHUP unwind as Ctrl-C does, so that they too leave nothing behind."""


def say(message: str) -> None:
    """Write a line above any progress bar. tqdm is not imported for it, since memory may have run out."""
    write = sys.modules["tqdm"].tqdm.write if "tqdm" in sys.modules else print
    write(f"kdrender: {message}", file=sys.stderr)


@contextmanager
def _bar(name: str, total: int, unit: str) -> Iterator[progress.Advance]:
    """A log file gets a line now and then. A phase that is soon over shows nothing, and does not wait for tqdm."""
    live, done, bar = sys.stderr.isatty(), 0, None
    due = time.monotonic() + (0.3 if live else 1)

    def advance(amount: int) -> None:
        nonlocal done, bar
        done += amount
        if bar is not None:
            bar.update(amount)
        elif time.monotonic() > due:
            from tqdm import tqdm

            spaced, interval = unit if unit == "B" else f" {unit}", 0.1 if live else 5
            large = total >= 1000
            shown = tqdm(
                None, name, total, leave=not live, initial=done, unit=spaced, unit_scale=large, mininterval=interval
            )
            bar = stack.enter_context(shown)

    with ExitStack() as stack:
        yield advance


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def _endings() -> dict[signal.Signals, Terminated]:
    """A signal that is ignored, as by nohup, stays so."""
    known = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    return {number: Terminated(number) for number in known if signal.getsignal(number) != signal.SIG_IGN}


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Shows progress and warnings, and turns every failure into one line and an exit status."""
    logger, notices = logging.getLogger("kdrender"), _Notices(logging.WARNING if quiet else logging.INFO)
    logger.setLevel(logging.INFO)
    logger.addHandler(notices)
    token = progress.reporter.set(progress.silent if quiet else _bar)
    try:
        with signals.raising(_endings()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", KdrenderWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            yield
    except KdrenderError as error:
        say(f"error: {error}")
        raise click.exceptions.Exit(2 if isinstance(error, UsageError) else 1) from None
    except Exception as error:
        if not is_lack_of_memory(error):
            raise
        say(f"error: {out_of_memory('the command', 'use a lower resolution, fewer workers or a smaller --max-memory')}")
        raise click.exceptions.Exit(1) from None
    except KeyboardInterrupt as interrupt:
        say("interrupted")
        raise click.exceptions.Exit(128 + interrupt.args[0] if isinstance(interrupt, Terminated) else 130) from None
    finally:
        progress.reporter.reset(token)
        logger.removeHandler(notices)
