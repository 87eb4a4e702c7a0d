"""The options that only the command line has."""

from dataclasses import dataclass

from kdrender.checks import duration, path_text
from kdrender.image.aovs import AOV_FORMATS
from kdrender.options import values
from kdrender.options.fields import choice, option, toggle


@dataclass(frozen=True, eq=False, repr=False)
class FileOptions:
    """The options of `kdrender render` for output files and batches. They have no keyword in Python."""

    output: str | None = option(
        None,
        path_text,
        "FILE",
        "PNG, JPEG, WebP, TIFF, EXR, GIF or MP4. [default: NAME.png here]",
        spelling="-o --output",
    )
    overwrite: bool = toggle("Let the names that kdrender makes up replace files that are not its own.")
    aov_format: str | None = choice(None, AOV_FORMATS, "The AOVs' kind of file. [default: exr, but tif beside a TIFF]")
    export_cameras: str | None = option(None, path_text, "FILE", "Write a transforms.json, or COLMAP's cameras.txt.")
    export_mesh: str | None = option(
        None, path_text, "FILE", "Write the mesh as it was drawn, in the cameras' world: PLY, OBJ, STL, OFF or GLB."
    )
    inputs: str | None = option(None, path_text, "FILE", "Also take the inputs in this list, one a line.")
    shard: tuple[int, int] | None = option(
        None, values.shard, "K/N", "Take every Nth input, from number K on. K counts from 0."
    )
    skip_existing: bool = toggle("Skip the outputs that are up to date.")
    keep_going: bool = toggle("Carry on past a model that fails.")
    timeout: float | None = option(
        None, duration, "TIME", "Fail a model whose work takes longer than this in all, such as 90s."
    )
    report: str | None = option(None, path_text, "FILE", "Write a line of JSON as each input ends.")
