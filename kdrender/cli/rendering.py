"""Runs `kdrender render`: makes the batch, and tells the user and the report of each input as it ends."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from kdrender import progress
from kdrender.batch.finding import Input, find_inputs, listed_inputs
from kdrender.batch.naming import output_paths_for
from kdrender.batch.outputs import JobResult
from kdrender.batch.paths import OutputPaths
from kdrender.batch.runner import Batch
from kdrender.checks import checked, checks_of
from kdrender.cli.report import stats_report
from kdrender.cli.report_file import ReportFile
from kdrender.cli.terminal import say
from kdrender.errors import KdrenderError, Unsupported, UsageError, printable, warn
from kdrender.files import check_writable, identity, make_folders
from kdrender.inputs import check_spared
from kdrender.migration.opening import is_older
from kdrender.options.files import FileOptions
from kdrender.options.request import Request
from kdrender.session.remembered import request_of


def render_inputs(sources: Iterable[Path], flags: dict[str, Any]) -> None:
    """Render the inputs of a command line. `flags` has every flag's value, which is None for one that was not given."""
    files, keywords = _split_flags(flags)
    listed = listed_inputs(Path(files.inputs)) if files.inputs else []
    request = request_of(keywords, from_python=False)
    inputs = find_inputs(sources, listed, has_ext="{ext}" in (files.output or ""))
    request = replace(request, is_in_batch=len(inputs) > 1)
    output_paths = output_paths_for(request, files)
    batch = Batch(inputs, request, output_paths, files)

    _check_files_differ(batch, request, output_paths, flags)
    if flags["checkpoint"]:
        check_writable(_with_folders(flags["checkpoint"], output_paths))
    if len(batch.inputs) > 1:
        _tell_of_older_trees(batch.inputs)
    with ExitStack() as stack:
        report = None
        if files.report:
            report = stack.enter_context(closing(_open_report(_with_folders(files.report, output_paths), batch)))
        results = stack.enter_context(closing(batch.results()))
        _follow(results, batch.reported, report, files)


def _split_flags(flags: dict[str, Any]) -> tuple[FileOptions, dict[str, Any]]:
    """Return the checked options for files and batches, and the other flags, which are Python's keywords too."""
    checks = checks_of(FileOptions)
    files = FileOptions(**checked({name: flags[name] for name in checks}, checks))
    return files, {name: value for name, value in flags.items() if name not in checks}


def _check_files_differ(batch: Batch, request: Request, output_paths: OutputPaths, flags: dict[str, Any]) -> None:
    """Refuse a report, a checkpoint or a first output that would replace an input, or another of them."""
    records = [Path(flags[name]) for name in ("report", "checkpoint") if flags[name]]
    first_outputs = output_paths.outputs(batch.inputs[0], 1) if batch.inputs else []
    written = records + first_outputs
    check_spared(written, [Path(flags[name]) for name in ("cameras", "hdri") if flags[name]])
    check_spared(filter(os.path.exists, records), [*batch.files_read, *request.camera_files])
    if len(set(map(identity, written))) < len(written):
        raise UsageError("the output, the report and the checkpoint must be different files; rename one of them")


def _tell_of_older_trees(inputs: list[Input]) -> None:
    """Give one notice for all the inputs that need migrating, since a batch's workers give none."""
    older = []
    for source in inputs:
        with suppress(KdrenderError):  # which its own render will tell of
            if source.path.suffix.lower() == ".kdt" and is_older(source.path):
                older.append(source.path)
    if older:
        subject = f"{older[0]} and {len(older) - 1:,} more have" if older[1:] else f"{older[0]} has"
        advice = "`kdrender build old.kdt -o new.kdt` converts such a file for good, and -o may name the same file"
        logging.getLogger("kdrender").info(printable(f"{subject} an older format, and must be migrated; {advice}"))


def _with_folders(name: str, output_paths: OutputPaths) -> Path:
    """Return the path of the report or the checkpoint. Its folders are made if those of the outputs are."""
    return make_folders(Path(name)) if output_paths.makes_folders else Path(name)


def _open_report(path: Path, batch: Batch) -> ReportFile:
    if os.path.isfile(path) and path.stat().st_size:
        batch.check_start()  # an earlier report is not given up for a run that cannot start
    return ReportFile(path, [source.file for source in batch.reported])


class _Tally:
    """The results so far, sorted by what must be said of them when the batch ends."""

    def __init__(self, inputs: list[Input]) -> None:
        self._found_in_folders = {source.path for source in inputs if source.in_folder}
        self.unheard = dict.fromkeys(source.path for source in inputs)  # a set that keeps its order
        self._statuses = Counter[str]()
        self.failures: list[JobResult] = []
        self._unsupported = defaultdict[str, list[Path]](list)  # by their cause
        self._unchecked: list[JobResult] = []

    def add(self, result: JobResult) -> None:
        """Count a result, and complete it for the report. An unsupported file fails only if the user named it."""
        self.unheard.pop(result.input, None)
        if isinstance(result.error, Unsupported) and result.input in self._found_in_folders:
            result.status = "unsupported"
            self._unsupported[result.error.cause].append(result.input)
        elif result.error:
            self.failures.append(result)
        elif result.is_unchecked:
            result.cause = f"{result.input}: files with its outputs' names exist, but have no mark to check"
            self._unchecked.append(result)
        self._statuses[result.status] += 1

    @property
    def unsupported_count(self) -> int:
        return sum(map(len, self._unsupported.values()))

    def warn_of_unsupported(self) -> None:
        """Give one warning for each reason why files were left out."""
        for cause, (first, *others) in self._unsupported.items():
            subject = f"{first} and {len(others):,} more are" if others else f"{first} is"
            warn(f"{subject} left out: {cause}")

    def tell_of_counts(self) -> None:
        """Give one notice of how many inputs ended in each way, if there are several and some gave no picture."""
        if self._statuses.total() > 1 and (self.failures or self._unsupported):
            counts = [f"{count:,} {status}" for status, count in sorted(self._statuses.items())]
            logging.getLogger("kdrender").info(", ".join(counts))

    def tell_of_unchecked(self) -> None:
        """Give one notice for all the models that were skipped though their outputs have no mark."""
        skipped = self._unchecked
        if not skipped:
            return
        models = f"{len(skipped):,} models are" if len(skipped) > 1 else f"1 model, {skipped[0].input}, is"
        files = sum(len(result.outputs) for result in skipped)
        cause = f"the {files:,} outputs exist, but have" if files > 1 else "the output exists, but has"
        notice = f"{models} skipped unchecked: {cause} no mark of kdrender's; to replace old renders, add --overwrite"
        logging.getLogger("kdrender").warning(printable(notice))


def _follow(results: Iterator[JobResult], inputs: list[Input], report: ReportFile | None, files: FileOptions) -> None:
    """Tell of each result as it comes, and raise if any model failed or none could be read."""
    tally = _Tally(inputs)
    keeps_going = files.keep_going and len(inputs) > 1
    with _counting(len(inputs)) as advance, ExitStack() as at_end:
        at_end.callback(tally.warn_of_unsupported)
        at_end.callback(tally.tell_of_unchecked)
        for result in results:
            tally.add(result)
            if report:
                report.write(result)
            _tell(result, alone=len(inputs) == 1)
            advance(1)
            if tally.failures and result.error and not keeps_going:
                if report:
                    _report_unreached(report, tally.unheard, result.input)
                raise result.error
    _conclude(tally, inputs, files)


def _conclude(tally: _Tally, inputs: list[Input], files: FileOptions) -> None:
    """List the failures of a batch that ran to its end, and raise if it has any or if nothing could be read."""
    tally.tell_of_counts()
    for result in tally.failures:
        say(f"error: {result.error}")
    if tally.failures:
        remedy = "mend them, and rerun with --skip-existing"
        raise KdrenderError(f"{len(tally.failures)} of {len(inputs)} inputs failed; {remedy}")
    if tally.unsupported_count == len(inputs) and not files.shard:  # another shard may have readable ones
        raise KdrenderError(f"{inputs[0].path.parent}: none of its models can be read here; see the warnings above")


def _report_unreached(report: ReportFile, paths: Iterable[Path], failed: Path) -> None:
    """Give a line in the report to each input that a failure kept the run from reaching."""
    for path in paths:
        cause = f"{path}: it is left out, since the run stopped at {failed}; give --keep-going"
        report.write(JobResult(path, "skipped", cause=cause))


@contextmanager
def _counting(inputs: int) -> Iterator[progress.Advance]:
    """Yield the function that counts finished models. A batch shows one bar for them, in place of each model's own."""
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
    """Print what there is to say of one input. `alone` says that it is the command's only one."""
    is_up_to_date = result.status == "skipped" and result.outputs and not result.is_unchecked
    if alone and is_up_to_date:
        logging.getLogger("kdrender").info(printable(f"{result.input}: skipped, since its outputs are up to date"))
    if result.reached:
        least, most = min(result.reached), max(result.reached)
        counts = f"{least}" if least == most else f"{least} to {most}"
        say(printable(f"{result.input}: reached {counts} samples a pixel within the time limit"))
    if result.stats:
        click.echo(stats_report(str(result.input), result.stats))
