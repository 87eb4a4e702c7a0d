"""Decides which existing files a command may replace. `docs/your-files.md` has the rules."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kdrender.batch.finding import Input
from kdrender.batch.paths import Naming
from kdrender.batch.recipes import is_of_same_input
from kdrender.cameras.photos import Photos
from kdrender.errors import KdrenderError, explaining
from kdrender.files import identity, open_regular
from kdrender.inputs import destroying_input
from kdrender.load.formats import lack_for
from kdrender.marks import BLANK, UNMARKED, Mark, read_mark


@dataclass(frozen=True)
class Guard:
    """The files that a command must spare, and the flags that say what else it may replace."""

    inputs: tuple[Path, ...]  # files that the run reads, apart from the assets of the model in hand
    camera_files: tuple[Path, ...]  # with all the files that they name
    photos: Photos | None
    overwrite: bool
    skip_existing: bool

    def check(self, source: Input, output: Path, naming: Naming, own: Mark) -> None:
        """Refuse to replace this output, if the rules say so. `own` is the mark that it would get."""
        if not os.path.isfile(output):
            return
        self._check_is_no_input(output)
        if self.overwrite or naming is Naming.IN_FULL:
            return
        found = read_mark(output, thoroughly=True)
        if found and _may_replace(found, own, naming):
            return

        # A fault of the input itself is the one to tell of.
        with explaining(source.path, "read it", "check the path"):
            open_regular(source.file).close()
        if lack := lack_for(source.path):
            raise lack
        remedy = "choose another name or folder, or replace it with --overwrite"
        raise KdrenderError(f"{output}: {self._cause(source, found)}; {remedy}")

    def _check_is_no_input(self, output: Path) -> None:
        """Refuse to replace a file that the run reads or that its cameras name, whatever the flags are."""
        if identity(output) in self._inputs:
            raise destroying_input(output)
        if identity(output) in self._camera_files:
            cause = "writing it would destroy a file that the cameras come from or name"
            raise KdrenderError(f"{output}: {cause}; choose another name or folder for the output")
        if self.photos and self.photos.may_include(output) and read_mark(output, thoroughly=True) is None:
            cause = "writing it might destroy a photo, since the cameras name one like it"
            raise KdrenderError(f"{output}: {cause}; choose another folder, or delete it if it is not that photo")

    def _cause(self, source: Input, found: Mark | None) -> str:
        """Return the reason why a file with this mark, or with none, is kept."""
        if found is not None:
            return f"it was rendered from another input than {source.path}, or one of the two has moved"
        return f"{UNMARKED}, and keeping it might not match the rest" if self.skip_existing else UNMARKED

    @cached_property
    def _inputs(self) -> set[object]:
        return set(map(identity, self.inputs))

    @cached_property
    def _camera_files(self) -> set[object]:
        return set(map(identity, filter(os.path.isfile, self.camera_files)))


def _may_replace(found: Mark, own: Mark, naming: Naming) -> bool:
    """Tell whether a file of ours may be replaced. One that is named after its model is kept from other inputs."""
    if naming is not Naming.BY_MODEL:
        return True
    return found.input == BLANK.input or is_of_same_input(found, own)
