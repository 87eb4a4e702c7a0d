"""The layout of `--help`, which groups a command's flags under headings."""

import click

# The names of the options under each heading. The most used come first.
HEADINGS = {
    "Output": "output overwrite",
    "Size and sampling": "resolution spp denoise time_limit bounces seed filter clamp",
    "Camera": "view azimuth elevation zoom fov ortho distance eye target framing file_camera aperture focus",
    "Light": "lighting hdri hdri_rotation hdri_strength file_lights",
    "Look": "background ground ground_height material color edges wireframe shading backfaces exposure tonemap",
    "Parts and sections": "only hide part_color explode clip caps",
    "Colour by a value": "scalar colormap range colorbar",
    "Animation": "turntable animate fps animation time",
    "Datasets": "views random_views cameras apply_transform aov aov_format export_cameras export_mesh "
    "normalize world_up",
    "Surveys": "pixel_size tile classes crs",
    "Batches": "skip_existing keep_going timeout report inputs shard",
    "Reading models": "up asset_root point_radius line_radius variant plate tolerance instancing",
    "Machine": "workers device max_memory tmp_dir checkpoint cluster",
}
_LAST_HEADING = "Other"  # of the flags that are not listed above
_FLAG_COLUMNS = 27  # the same under every heading, so that all the descriptions line up


class CommandWithHeadings(click.Command):
    """A command whose `--help` groups its flags under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                flag, description = record
                rows[parameter.name] = flag.ljust(_FLAG_COLUMNS), description

        sections = {}
        for heading, names in HEADINGS.items():
            sections[heading] = [rows.pop(name) for name in names.split() if name in rows]
        sections[_LAST_HEADING] = list(rows.values())
        for heading, section in sections.items():
            if section:
                with formatter.section(heading):
                    formatter.write_dl(section, col_max=_FLAG_COLUMNS)
