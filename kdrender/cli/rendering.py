"""`kdrender render`: what it says and writes down as each input ends."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import click

from kdrender import progress
from kdrender.batch.outputs import JobResult
from kdrender.batch.paths import OutputPaths, all_exist, find_inputs, listed_inputs, shard_of
from kdrender.batch.runner import Batch
from kdrender.checks import checked, checks_of
from kdrender.cli.report import stats_report
from kdrender.cli.report_file import ReportFile
from kdrender.cli.terminal import say
from kdrender.errors import KdrenderError, Unsupported, UsageError, printable, warn
from kdrender.files import check_spared, check_writable, identity, make_folders
from kdrender.options import FileOptions
from kdrender.session.request import Request


def render_inputs(sources: Iterable[Path], options: dict[str, Any]) -> None:
    checks = checks_of(FileOptions)
    files = FileOptions(**checked({name: options.pop(name) for name in checks}, checks))
    listed = listed_inputs(Path(files.inputs)) if files.inputs else []
    request, every_input = Request.of(options), find_inputs(sources, listed)
    output_paths, failures = OutputPaths.of(request, files), list[JobResult]()
    batch, inputs = Batch(every_input, request, output_paths, files), shard_of(every_input, files.shard)
    optional, passed_over = {source.path for source in inputs if source.is_optional}, list[JobResult]()
    found, unsupported = {source.path for source in inputs if source.in_folder}, defaultdict[str, list[Path]](list)
    own = [Path(name) for name in (files.report, options["checkpoint"]) if name]
    first = [path for source in batch.inputs[:1] for path in output_paths.outputs(source, 1)]
    check_spared(own + first, [Path(options[name]) for name in ("cameras", "hdri") if options[name]])
    check_spared(own, [source.path for source in inputs] + ([Path(files.inputs)] if files.inputs else []))
    if len({identity(path) for path in own + first}) < len(own + first):
        raise UsageError("the output, the report and the checkpoint must be different files; rename one of them")
    if options["checkpoint"]:
        check_writable(make_folders(own[-1]) if output_paths.makes_folders else own[-1])

    with ExitStack() as stack:
        report, worked = None, False
        if files.report:
            path = make_folders(own[0]) if output_paths.makes_folders else own[0]
            if all_exist([path]):
                batch.check_start()
            report = stack.enter_context(closing(ReportFile(path, [source.path for source in inputs])))
        advance = stack.enter_context(_counting(len(inputs)))
        stack.callback(_warn_of_unsupported, unsupported)
        for result in stack.enter_context(closing(batch.results())):
            if isinstance(result.error, Unsupported) and result.input in found:
                result.status = "unsupported"
                unsupported[result.error.cause].append(result.input)
            worked |= result.error is None and (result.status == "done" or bool(result.outputs))
            if report:
                report.write(result)
            _tell(result, alone=len(inputs) == 1)
            advance(1)
            if result.status == "unsupported":
                continue
            if result.error and result.input in optional:
                passed_over.append(result)
                warn(str(result.error))
            elif result.error and not (files.keep_going and len(inputs) > 1):
                raise result.error
            elif result.error:
                failures.append(result)
    for result in failures:
        say(f"error: {result.error}")
    if failed := failures or ([] if worked or files.shard else passed_over):
        raise KdrenderError(f"{len(failed)} of {len(inputs)} inputs failed; mend them, and rerun with --skip-existing")
    if not worked and not files.shard:
        raise KdrenderError(f"{inputs[0].path.parent}: none of its models can be read here; see the warnings above")


def _warn_of_unsupported(by_cause: dict[str, list[Path]]) -> None:
    for cause, (first, *others) in by_cause.items():
        warn(f"{first}{f' and {len(others):,} more are' if others else ' is'} left out: {cause}")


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


def _tell(result: JobResult, alone: bool) -> None:
    if alone and result.status == "skipped":
        logging.getLogger("kdrender").info(printable(f"{result.input}: skipped, since its outputs exist"))
    if result.reached:
        counts = " to ".join(map(str, sorted({min(result.reached), max(result.reached)})))
        say(printable(f"{result.input}: reached {counts} samples a pixel within the time limit"))
    if result.stats:
        click.echo(stats_report(str(result.input), result.stats))
