"""The findings of `inspect` and `--stats`, for people."""

from collections import Counter
from pathlib import Path
from typing import Any

from kdrender.errors import printable, size_text

_BAR = 40
_BINS = [(0, 0), *((size, size) for size in range(1, 9)), (9, 16), (17, 64), (65, 1 << 31)]


def report(path: Path, facts: dict[str, Any]) -> str:
    title = [f"{printable(str(path))}: format version {facts['format_version']}, {size_text(facts['bytes'])}"]
    parts = [title, _model(facts), _sizes(facts), _tree(facts)]
    if facts["leaf_sizes"]:
        parts.append(_histogram(facts["leaf_sizes"]))
    if "dump" in facts:
        parts.append(["Nodes, breadth first", *map(_node, facts["dump"])])
    if "ray" in facts:
        parts.append(_ray(facts["ray"]))
    if "cells" in facts:
        parts.append([_cells(facts["cells"])])
    if "verified" in facts:
        parts.append(["Verified: every checksum is right."])
    return "\n\n".join("\n".join(part) for part in parts)


def _table(title: str, rows: dict[str, str]) -> list[str]:
    return [title, *(f"  {printable(name):<16}{printable(value)}" for name, value in rows.items())]


def _model(facts: dict[str, Any]) -> list[str]:
    low, high = (", ".join(f"{x:.9g}" for x in corner) for corner in facts["bounds"])
    counts = {name: f"{facts[name]:,}" for name in ("triangles", "instances", "points", "lines") if facts[name]}
    if facts["instances"]:
        counts["triangles"] += f" placed, of which {facts['stored_triangles']:,} are stored"
    return _table(
        "Model",
        {
            **counts,
            "bounds": f"({low}) to ({high})",
            "area": f"{facts['area']:.6g}",
            "up": facts["up"],
        },
    )


def _sizes(facts: dict[str, Any]) -> list[str]:
    sizes = {}
    for name, size in facts["sections"].items():
        sizes[name] = size
        sizes |= {f"  {part}": size for part, size in facts["region_bytes"].items()} if name == "region" else {}
    sizes["whole file"] = facts["bytes"]
    stored = {"triangle": facts["stored_triangles"], "point": facts["points"], "line": facts["lines"]}
    each, count = " or ".join(name for name, count in stored.items() if count), max(sum(stored.values()), 1)
    return _table(
        "Sections", {name: f"{size_text(size):>10} {size / count:8.1f} B a {each}" for name, size in sizes.items()}
    )


def _tree(facts: dict[str, Any]) -> list[str]:
    nodes, depth = facts["nodes"], facts["depth"]
    rows = {
        "regions": f"{facts['regions']:,}",
        "inner nodes": f"{nodes['inner']:,}",
        "leaves": f"{nodes['leaves']:,}, of which {nodes['empty_leaves']:,} are empty",
        "extensions": f"{nodes['extensions']:,}, with offsets of {facts['offset_bits']} bits",
    }
    if facts["stored_triangles"]:
        rows["depth"] = f"{depth['max']} at most, {depth['mean']:.1f} on average"
        rows["references"] = f"{facts['references_per_triangle']:.2f} a triangle"
        rows["SAH cost"] = f"{facts['sah_cost']:.1f} steps a ray"
    if bvh := facts.get("bvh"):
        counts = f"{bvh['inner']:,} inner nodes, {bvh['leaves']:,} leaves and {bvh['extensions']:,} extensions"
        rows["in BVHs"] = f"{counts}, at most {bvh['depth']} deep"
    rows["saved"] = f"{size_text(facts['bytes_saved'])} against 16-byte nodes with 64-bit offsets"
    return _table("Tree", rows)


def _histogram(sizes: dict[str, int]) -> list[str]:
    counts = {
        str(low) if low == high else f"{low} to {high}" if high < 1 << 31 else f"{low} or more": sum(
            count for size, count in sizes.items() if low <= int(size) <= high
        )
        for low, high in _BINS
    }
    most = max(counts.values())
    return _table(
        "Leaves by their count of triangles",
        {name: f"{n:>11,} {'#' * -(-n * _BAR // most)}" for name, n in counts.items() if n},
    )


def _node(node: dict[str, Any]) -> str:
    extension = f", through an extension at {node['extension']}" if "extension" in node else ""
    within = f" of prototype {node['prototype']}" if "prototype" in node and "hierarchy" not in node else ""
    return f"  {node['position']:>12}  depth {node['depth']:<3} {node['kind']:<6} {_contents(node)}{within}{extension}"


def _contents(node: dict[str, Any]) -> str:
    hierarchy, target = node.get("hierarchy"), node["target"]
    if node["kind"] == "inner":
        what = f"{node['children']} boxes of {hierarchy}," if hierarchy else f"{node['axis']} = {node['split']:<14.9g}"
        return f"{what} children at {target}"
    if hierarchy == "instances":
        return f"instance at {target}, of prototype {node['prototype']}, from face {node['first_face']}"
    if hierarchy:
        return f"{node[hierarchy]} {hierarchy} at {target}"
    return f"{node['triangles']} triangles, indices at {target}" if node["triangles"] else "empty"


def _ray(ray: dict[str, Any]) -> list[str]:
    hit = "  hits face {face} at distance {distance:.7g}".format(**ray["hit"]) if ray["hit"] else "  misses"
    lines = [f"{_node(node)}; from {node['near']:.6g} to {node['far']:.6g}" for node in ray["nodes"]]
    return [f"The ray visits {len(lines)} nodes", *lines, hit]


def _cells(cells: dict[str, Any]) -> str:
    which = "every leaf that is not empty" if cells["all_leaves"] else f"the tree down to depth {cells['depth']}"
    return f"Wrote {cells['count']:,} cells to {printable(cells['file'])}: {which}."


def stats_report(name: str, frames: list[dict[str, Any]]) -> str:
    """Of all the frames of one input."""
    rays, seconds = sum(frame["rays"] for frame in frames), sum(frame["seconds"] for frame in frames)
    stages = sum((Counter(frame["stages"]) for frame in frames), Counter())
    rows = {"rays": f"{rays:,} in {seconds:.2f} s", "rays a second": f"{rays / seconds / 1e6:.2f} million"}
    for kind in ("nodes", "triangles"):
        rows[f"{kind} a ray"] = f"{sum(f[f'{kind}_per_ray'] * f['rays'] for f in frames) / max(rays, 1):.1f}"
    if launches := sum(frame["launches"] for frame in frames):
        rows["on the GPU"] = f"{launches:,} launches and {sum(frame['waits'] for frame in frames):,} waits"
    times = {stage: f"{time:.2f} s {time / stages.total():5.0%}" for stage, time in stages.most_common()}
    return "\n".join([*_table(printable(name), rows), *_table("Time by stage, summed over the workers", times)])
