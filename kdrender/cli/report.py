"""The reports that `inspect` and `--stats` print for people. Each part of one is a list of lines."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from kdrender.description.pose import Pose
from kdrender.errors import printable, size_text

_LONGEST_BAR = 40  # characters
# The least and the most references of the leaves in each row of the histogram.
_BINS = [*((size, size) for size in range(9)), (9, 16), (17, 64), (65, math.inf)]


def report(path: Path, facts: dict[str, Any]) -> str:
    """Return the text that shows what `inspect_file` has found."""
    title = [f"{printable(str(path))}: format version {facts['format_version']}, {size_text(facts['bytes'])}"]
    parts = [title, _model(facts), _sizes(facts), _tree(facts)]
    if facts["leaf_sizes"]:
        parts.append(_histogram(facts["leaf_sizes"], facts["leaves_list"]))
    if "dump" in facts:
        parts.append(["Nodes, breadth first", *map(_node, facts["dump"])])
    if "ray" in facts:
        parts.append(_ray(facts["ray"]))
    if "cells" in facts:
        parts.append([_cells(facts["cells"])])
    if "verified" in facts:
        parts.append(["Verified: every checksum is right."])
    return "\n\n".join("\n".join(part) for part in parts)


def parts_report(path: Path, facts: dict[str, Any]) -> str:
    """Return the table of what `inspect_parts` has found. A part's name comes after those of its groups."""
    parts = facts["objects"]
    kinds = [kind for kind in ("triangles", "points", "lines", "splats") if any(part.get(kind) for part in parts)]
    rows = [["object", *kinds, "size"]]
    for part in parts:
        size = " x ".join(f"{high - low:.4g}" for low, high in zip(*part["bounds"], strict=True))
        rows.append([str(part["object"]), *(f"{part[kind]:,}" for kind in kinds), size])
    names = ["name", *("/".join([*part["groups"], part["name"]]) for part in parts)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"{path}: {len(parts):,} {'part' if len(parts) == 1 else 'parts'}", ""]
    lines += ["  ".join(["", *map(str.rjust, row, widths), name]) for row, name in zip(rows, names, strict=True)]
    return "\n".join(map(printable, lines))


def _table(title: str, rows: dict[str, str]) -> list[str]:
    return [title, *(f"  {printable(name):<16}{printable(value)}" for name, value in rows.items())]


def _point(coordinates: list[float]) -> str:
    """Return a point's coordinates to nine digits, or to more where a northing needs them for its millimetres."""
    return ", ".join(f"{value:.{11 if abs(value) >= 1e6 else 9}g}" for value in coordinates)


def _model(facts: dict[str, Any]) -> list[str]:
    counted = ("triangles", "instances", "points", "lines", "splats")
    rows = {name: f"{facts[name]:,}" for name in counted if facts.get(name)}
    if facts["instances"]:
        rows["triangles"] += f" placed, of which {facts['stored_triangles']:,} are stored"
    low, high = facts["bounds"]
    rows["bounds"] = f"({_point(low)}) to ({_point(high)})"
    rows["area"] = f"{facts['area']:.6g}"
    rows["up"] = facts["up"]
    if guess := facts["up_guess"]:
        rows["up, guessed"] = f"{guess['axis']}, since {guess['evidence']}"
    if pose := facts["pose"]:
        rows["pose"] = str(Pose(**pose))
    if system := facts["crs"]:
        rows["crs"] = "".join(filter(str.isprintable, system["name"]))
        if system["stretch"] != [1, 1, 1]:
            rows["stretched by"] = f"({_point(system['stretch'])})"
    return _table("Model", rows)


def _sizes(facts: dict[str, Any]) -> list[str]:
    """Return the table of each section's bytes, in all and for each stored primitive."""
    sizes = {}
    for name, size in facts["sections"].items():
        sizes[name] = size
        if name == "region":
            for part, part_size in facts["region_bytes"].items():
                sizes[f"  {part}"] = part_size
    sizes["whole file"] = facts["bytes"]

    stored = {
        "triangle": facts["stored_triangles"],
        "point": facts["points"],
        "line": facts["lines"],
        "splat": facts.get("splats", 0),
    }
    kinds = " or ".join(kind for kind, count in stored.items() if count)
    primitives = max(sum(stored.values()), 1)
    rows = {name: f"{size_text(size):>10} {size / primitives:8.1f} B a {kinds}" for name, size in sizes.items()}
    return _table("Sections", rows)


def _tree(facts: dict[str, Any]) -> list[str]:
    nodes = facts["nodes"]
    rows = {
        "regions": f"{facts['regions']:,}",
        "inner nodes": f"{nodes['inner']:,}",
        "leaves": f"{nodes['leaves']:,}, of which {nodes['empty_leaves']:,} are empty",
        "extensions": f"{nodes['extensions']:,}, with offsets of {facts['offset_bits']} bits",
    }
    if facts["stored_triangles"]:
        depth = facts["depth"]
        rows["depth"] = f"{depth['max']} at most, {depth['mean']:.1f} on average"
        rows["references"] = f"{facts['references_per_triangle']:.2f} a triangle"
        rows["SAH cost"] = f"{facts['sah_cost']:.1f} steps a ray"
    if bvh := facts.get("bvh"):
        counts = f"{bvh['inner']:,} inner nodes, {bvh['leaves']:,} leaves and {bvh['extensions']:,} extensions"
        rows["in BVHs"] = f"{counts}, at most {bvh['depth']} deep"
    rows["saved"] = f"{size_text(facts['bytes_saved'])} against 16-byte nodes with 64-bit offsets"
    return _table("Tree", rows)


def _histogram(leaves_by_size: dict[str, int], listed: str) -> list[str]:
    counts = {}
    for low, high in _BINS:
        leaves = sum(count for size, count in leaves_by_size.items() if low <= int(size) <= high)
        if leaves:
            counts[_bin_name(low, high)] = leaves
    rows = {}
    for name, leaves in counts.items():
        bar = "#" * math.ceil(leaves * _LONGEST_BAR / max(counts.values()))
        rows[name] = f"{leaves:>11,} {bar}"
    return _table(f"Leaves by their count of {listed}", rows)


def _bin_name(low: int, high: float) -> str:
    if low == high:
        return str(low)
    if high == math.inf:
        return f"{low} or more"
    return f"{low} to {high}"


def _node(node: dict[str, Any]) -> str:
    """Return one node's line. The node has the key "hierarchy" if it belongs to a BVH, and not to a k-d tree."""
    line = f"  {node['position']:>12}  depth {node['depth']:<3} {node['kind']:<6} {_contents(node)}"
    if "prototype" in node and "hierarchy" not in node:
        line += f" of prototype {node['prototype']}"
    if "extension" in node:
        line += f", through an extension at {node['extension']}"
    return line


def _contents(node: dict[str, Any]) -> str:
    """Return the words for what a node holds, and where that lies."""
    hierarchy = node.get("hierarchy")
    target = node["target"]
    if node["kind"] == "inner" and hierarchy:
        return f"{node['children']} boxes of {hierarchy}, children at {target}"
    if node["kind"] == "inner":
        return f"{node['axis']} = {node['split']:<14.9g} children at {target}"
    if hierarchy == "instances":
        return f"instance at {target}, of prototype {node['prototype']}, from face {node['first_face']}"
    if hierarchy:
        return f"{node[hierarchy]} {hierarchy} at {target}"
    if node["triangles"]:
        pairs = f" in {node['pairs']} pairs" if "pairs" in node else ""
        return f"{node['triangles']} triangles{pairs}, indices at {target}"
    return "empty"


def _ray(ray: dict[str, Any]) -> list[str]:
    lines = [f"The ray visits {len(ray['nodes'])} nodes"]
    lines += [f"{_node(node)}; from {node['near']:.6g} to {node['far']:.6g}" for node in ray["nodes"]]
    if hit := ray["hit"]:
        lines.append(f"  hits face {hit['face']} at distance {hit['distance']:.7g}")
    else:
        lines.append("  misses")
    return lines


def _cells(cells: dict[str, Any]) -> str:
    which = "every leaf that is not empty" if cells["all_leaves"] else f"the tree down to depth {cells['depth']}"
    return f"Wrote {cells['count']:,} cells to {printable(cells['file'])}: {which}."


def stats_report(name: str, frames: list[dict[str, Any]]) -> str:
    """Return the text that `--stats` prints, from the statistics of all the frames of one input."""
    return "\n".join([*_work(name, frames), *_stages(frames)])


def _work(name: str, frames: list[dict[str, Any]]) -> list[str]:
    rays = sum(frame["rays"] for frame in frames)
    seconds = sum(frame["seconds"] for frame in frames)
    rows = {"rays": f"{rays:,} in {seconds:.2f} s", "rays a second": f"{rays / seconds / 1e6:.2f} million"}
    for kind in ("nodes", "triangles"):
        visited = sum(frame[f"{kind}_per_ray"] * frame["rays"] for frame in frames)
        rows[f"{kind} a ray"] = f"{visited / max(rays, 1):.1f}"
    if launches := sum(frame["launches"] for frame in frames):
        waits = sum(frame["waits"] for frame in frames)
        rows["on the GPU"] = f"{launches:,} launches and {waits:,} waits"
    return _table(printable(name), rows)


def _stages(frames: list[dict[str, Any]]) -> list[str]:
    times: Counter[str] = Counter()
    for frame in frames:
        times += Counter(frame["stages"])
    rows = {stage: f"{seconds:.2f} s {seconds / times.total():5.0%}" for stage, seconds in times.most_common()}
    return _table("Time by stage, summed over the workers", rows)
