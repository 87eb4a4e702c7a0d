"""The entities of a drawing that cannot be drawn. A picture can do without notes, but not without shapes."""

from collections import Counter

from kdrender.load.source import Source

_NOTES = {
    *("TEXT", "MTEXT", "ATTRIB", "RTEXT", "ARCALIGNEDTEXT", "SHAPE", "ACAD_TABLE", "GEOPOSITIONMARKER"),
    *("DIMENSION", "ARC_DIMENSION", "LARGE_RADIAL_DIMENSION", "TOLERANCE", "LEADER", "MLEADER", "MULTILEADER"),
    *("IMAGE", "WIPEOUT", "OLEFRAME", "OLE2FRAME", "PDFUNDERLAY", "PDFREFERENCE", "DWFUNDERLAY", "DGNUNDERLAY"),
    *("RAY", "XLINE", "SECTIONOBJECT", "CAMERA"),
}
_ACIS_TYPES = ("3DSOLID", "BODY", "REGION", "SURFACE")  # and how the names of their kinds end


def report_left_out(source: Source, counts: Counter[str], is_empty: bool) -> None:
    """Warn of the notes that are left out, by type. Refuse a drawing that would lack a shape, or has nothing else."""
    shapes = Counter({kind: count for kind, count in counts.items() if kind not in _NOTES})
    if any(kind.endswith(_ACIS_TYPES) for kind in shapes):
        cause = f"it has solids or surfaces in a closed format (of its entities, {_listed(shapes)} cannot be drawn)"
        raise source.unsupported(cause, "export them as STEP or STL, or turn their layers off")
    if shapes:
        cause = f"it has entities that only their own program can draw ({_listed(shapes)})"
        raise source.unsupported(cause, "explode them there, or turn their layers off")
    remedy = "only faces, curves and points are drawn"
    if is_empty and counts:
        raise source.unsupported(f"it has only entities that cannot be drawn ({_listed(counts)})", remedy)
    if is_empty:
        raise source.error("it has nothing visible to draw", "check that its layers are on")
    if counts:
        source.warn_once(f"some entities are left out ({_listed(counts)}); {remedy}")


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {kind[:30]}" for kind, count in counts.most_common())
