"""`kdrender render`: what it says and writes down as each input ends."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import click

from kdrender import progress
from kdrender.batch.outputs import Outcome
from kdrender.batch.paths import Naming, all_exist, find_inputs
from kdrender.batch.runner import Batch
from kdrender.checks import checked
from kdrender.cli.report import stats_report
from kdrender.cli.report_file import ReportFile
from kdrender.cli.terminal import say
from kdrender.errors import KdrenderError, UsageError, printable
from kdrender.files import check_spared, check_writable, identity, make_folders
from kdrender.options import FileOptions, checks_of
from kdrender.session.request import Request


def render_inputs(sources: Iterable[Path], options: dict[str, Any]) -> None:
    checks = checks_of(FileOptions)
    files = FileOptions(**checked({name: options.pop(name) for name in checks}, checks))
    request, inputs = Request.of(options), find_inputs(sources)
    naming, failures = Naming.of(request, files), list[Outcome]()
    batch = Batch(inputs, request, naming, files)
    own, first = [Path(name) for name in (files.report, options["checkpoint"]) if name], naming.outputs(inputs[0], 1)
    check_spared(own + first, [Path(options[name]) for name in ("cameras", "hdri") if options[name]])
    check_spared(own, [source.path for source in inputs])
    if len({identity(path) for path in own + first}) < len(own + first):
        raise UsageError("the output, the report and the checkpoint must be different files; rename one of them")
    if options["checkpoint"]:
        check_writable(make_folders(own[-1]) if naming.makes_folders else own[-1])

    with ExitStack() as stack:
        report = None
        if files.report:
            path = make_folders(own[0]) if naming.makes_folders else own[0]
            if all_exist([path]):
                batch.check_start()
            report = stack.enter_context(closing(ReportFile(path, [source.path for source in inputs])))
        advance = stack.enter_context(_counting(len(inputs)))
        for outcome in stack.enter_context(closing(batch.outcomes())):
            if report:
                report.write(outcome)
            _tell(outcome, alone=len(inputs) == 1)
            advance(1)
            if outcome.error and not (files.keep_going and len(inputs) > 1):
                raise outcome.error
            failures += [outcome] if outcome.error else []
    for outcome in failures:
        say(f"error: {outcome.error}")
    if failures:
        raise KdrenderError(
            f"{len(failures)} of {len(inputs)} inputs failed; mend them, and rerun with --skip-existing"
        )


@contextmanager
def _counting(inputs: int) -> Iterator[progress.Advance]:
    """A batch has one bar, for its models."""
    if inputs == 1:
        yield lambda _: None
        return
    with progress.phase("rendering", inputs, "models") as advance:
        token = progress.reporter.set(progress.silent)
        try:
            yield advance
        finally:
            progress.reporter.reset(token)


def _tell(outcome: Outcome, alone: bool) -> None:
    if alone and outcome.status == "skipped":
        logging.getLogger("kdrender").info(printable(f"{outcome.input}: skipped, since its outputs exist"))
    if outcome.reached:
        counts = " to ".join(map(str, sorted({min(outcome.reached), max(outcome.reached)})))
        say(printable(f"{outcome.input}: reached {counts} samples a pixel within the time limit"))
    if outcome.stats:
        click.echo(stats_report(str(outcome.input), outcome.stats))
