"""Writes an older file's content in the current version, a region at a time.

The regions of each k-d tree are built again from the words that they hold. A BVH is copied, since no offset in it
depends on where it lands. No coordinate and no attribute is worked out anew, and the digest is kept. So hits, AOVs and
checkpoints are those of the older file.
"""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.bitmaps import write_bitmaps
from kdrender.builder.disk import triangle_bytes
from kdrender.builder.output import Output, RegionBytes
from kdrender.builder.rows import width_of
from kdrender.builder.sizes import BuildSizes
from kdrender.builder.stats import BvhStats
from kdrender.checks import checked, checks_of
from kdrender.kdt.container import Section, Writer, damaged
from kdrender.memory import Budget
from kdrender.migration.older import OlderScene
from kdrender.migration.older_trees import top_around, trees_of
from kdrender.migration.rebuilding import MovingEmitters, rebuild_tree
from kdrender.options import BuildOptions
from kdrender.progress import phase
from kdrender.scene.contents import features_of
from kdrender.scene.stored import reading_json
from kdrender.scene.texels import mipmap_bytes

_KEPT_SECTIONS = ("hull", "objects")


class Migration:
    """The migration of one file. Making one reads the tops of its trees, and `write` does the work, once."""

    def __init__(self, older: OlderScene, options: BuildOptions) -> None:
        """Read the tops of the trees. Only the options for the machine count."""
        self._older = older
        self._budget = Budget(options.max_memory, older.name)
        older.check_unchanged()
        older.container.verify(older.container.named("top", "regions"))
        with reading_json(older.name, "report"):
            reach = checked({"offset_bits": older.report["offset_bits"]}, checks_of(BuildOptions))
        self._options = replace(options, **reach)
        self._trees = list(trees_of(older))
        self._bvhs = {name: _sections_of_bvh(older, name) for name in older.bvhs}
        self._emitters = MovingEmitters(older)
        self._description = older.description_with_pixels()

    @property
    def size(self) -> int:
        """Return about how many bytes the new file will have."""
        kept = self._older.container.size - sum(len(tree.span) for tree in self._trees)
        trees = sum(sum(tree.region_sizes) * triangle_bytes(width_of(tree.columns)) for tree in self._trees)
        mipmaps = sum(mipmap_bytes(texture.width, texture.height) for texture in self._description.textures)
        return int(kept + trees + mipmaps)

    def write(self, file: BinaryIO, folder: Path) -> None:
        """Write the new file, which lies in `folder`."""
        older = self._older
        older.verify()  # or its damage would get good checksums
        writer = Writer(file)
        scratch = Path(self._options.tmp_dir or folder)
        output = Output(older.name, self._options, BuildSizes(), self._budget, scratch, writer, 0, math.inf)

        facts = older.facts | self._write_trees(output)
        for name in self._bvhs:
            facts[name] = self._copy_bvh(output, name)
        facts["report"] = self._report(output)
        facts["requires"] = [*self._bvhs, *features_of(self._description)]

        description = write_bitmaps(output, self._description)
        output.add_region_tables()
        for section in older.container.named(*_KEPT_SECTIONS):
            writer.add(section.name, self._bytes_of(section))
        if emitters := len(self._emitters.rows):
            writer.add("emitters", self._emitters.rows)
            writer.add("emitter_groups", older.emitter_groups(emitters))
        if len(mirrored := older.mirrored()):
            writer.add("mirrored", mirrored)
        writer.add("look", description.to_json())
        writer.add("facts", json.dumps(facts, separators=(",", ":")).encode())
        older.check_unchanged()
        writer.finish()
        file.flush()
        os.fsync(file.fileno())  # it may replace its original, so a power cut must not leave it hollow

    def _bytes_of(self, section: Section) -> NDArray[np.uint8]:
        return self._older.container.bytes[section.offset : section.offset + section.size]

    def _write_trees(self, output: Output) -> dict[str, Any]:
        """Write every k-d tree, and return the facts that say where they lie."""
        with phase("migrating", sum(sum(tree.region_sizes) for tree in self._trees), "triangles") as advance:
            written = [rebuild_tree(output, tree, self._emitters, advance) for tree in self._trees]
        if not self._older.has_instances:
            return {"root": written[0].root} if written else {}
        prototypes = []
        for entry, tree in zip(self._older.facts["prototypes"], written, strict=True):
            prototypes.append(entry | {"root": tree.root, "regions": (tree.regions.start, len(tree.regions))})
        return {"prototypes": prototypes}

    def _copy_bvh(self, output: Output, name: str) -> dict[str, Any]:
        """Copy a BVH's regions and its top, and move its emitters. Return its entry for `facts`."""
        *regions, top = self._bvhs[name]
        span = range(regions[0].offset, top.offset)
        shift = output.writer.position - span.start
        with phase(f"copying {name}", len(span), "B") as advance:
            for region in regions:
                output.add_region(RegionBytes.of([self._bytes_of(region)]))
                advance(region.end - region.offset)
        output.writer.add("top", self._bytes_of(top))
        self._emitters.primitives[self._emitters.within(span)] += shift
        bvh = self._older.bvhs[name]
        moved = {"root": bvh.root + shift, "records": [(start + shift, count) for start, count in bvh.records]}
        return dict(self._older.facts[name] | moved)

    def _report(self, output: Output) -> dict[str, Any]:
        """Return the older file's report, with the figures of the new k-d trees."""
        report = self._older.report
        bvh_regions = sum(len(sections) - 1 for sections in self._bvhs.values())
        with reading_json(output.name, "report"):
            bvh_stats = BvhStats(**report.get("bvh", {}), regions=bvh_regions)
            if self._bvhs:
                output.stats.bytes.update({name: report["region_bytes"][name] for name in (*self._bvhs, "bvh")})
            figures = output.stats.report(sum(tree.triangles for tree in self._trees), bvh_stats)
        return report | {"regions": len(output.regions) + bvh_regions} | figures


def _sections_of_bvh(older: OlderScene, name: str) -> list[Section]:
    """Return a BVH's regions and then its top. They follow each other, so a copy of them keeps its offsets."""
    bvh = older.bvhs[name]
    starts = [start for start, _ in bvh.records]
    regions = {section.offset: section for section in older.container.named("region")}
    sections = [regions[start] for start in starts if start in regions]
    top = top_around(older, older.container.named("top"), bvh.root)
    if [section.end for section in sections] != [*starts[1:], top.offset]:
        raise damaged(older.name, f"the regions of its {name} do not follow each other")
    return [*sections, top]
