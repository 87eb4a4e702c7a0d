"""Tells whether an OBJ was cut off. It has no counts and no last word, so only some cuts show."""

from kdrender.load.source import Source

ENDING_BYTES = 4096  # that are looked at
_MOST_UNUSED = 64  # vertices without faces at the end of a whole file whose last line has no newline
_UNWRITTEN = bytes(512)  # what is left of a download that set its room aside and then failed


def ends_in_half_a_face(ending: bytes) -> bool:
    """Tell whether a file stops in a face with too few corners, or whose last corner lacks what all the others have."""
    words = _unfinished_line(ending).partition(b"#")[0].split()
    if words[:1] != [b"f"]:
        return False
    index_counts = [len(corner.rstrip(b"/").split(b"/")) for corner in words[1:]]
    return len(index_counts) < 3 or index_counts[-1] < min(index_counts[:-1])


def check_is_written(source: Source, ending: bytes) -> None:
    """Refuse a file whose end was never filled in."""
    if ending.endswith(_UNWRITTEN):
        raise source.truncated("it ends in zeros where its text should be")


def check_last_vertices(source: Source, ending: bytes, unused: int, expects_faces: bool) -> None:
    """Refuse a file that stops within a line, if no face uses its last `unused` vertices."""
    words = _unfinished_line(ending).split()
    if not words:
        return
    is_cut_in_vertices = words[0] in (b"v", b"vt", b"vn") and unused != 0 and expects_faces
    is_cut_in_faces = words[0] == b"f" and unused > _MOST_UNUSED
    if is_cut_in_vertices or is_cut_in_faces:
        cause = f"the file is truncated (its last line has no end, and its last {unused:,} vertices have no faces)"
        raise source.error(cause, "copy or export it again, or end it with a newline if it is whole")


def _unfinished_line(ending: bytes) -> bytes:
    """Return what follows the file's last newline."""
    return ending.rpartition(b"\n")[2]
