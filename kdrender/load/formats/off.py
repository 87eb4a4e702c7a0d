"""OFF, which is ASCII PLY under another header."""

import re
from itertools import chain

import numpy as np

from kdrender.load.formats.ply.elements import read_text_elements
from kdrender.load.formats.ply.reader import model_of_ply
from kdrender.load.model import Model, white_level
from kdrender.load.source import Source
from kdrender.load.text import decoded

_GROWTH = 40
_HEADER = re.compile(r"(ST)?(C)?(N)?OFF\s*(\d+)\s+(\d+).*\n")
_GREY = ["0.8"] * 3


def read(source: Source) -> Model:
    text = decoded(source.whole(_GROWTH))
    source.check_commas(text)
    text = re.sub("#.*", "", text).strip() + "\n"
    if not (header := _HEADER.match(text)):
        raise source.error("it does not start as a three-dimensional OFF text file does", "convert it to PLY")
    lines = [words for line in text[header.end() :].split("\n") if (words := line.split())]
    vertices, faces = lines[: int(header[4])], lines[int(header[4]) :]
    names = ["x", "y", "z"]
    if header[3]:
        names += ["nx", "ny", "nz"]
    if header[2]:
        names += ["red", "green", "blue"]
    if any(len(words) <= int(words[0]) for words in faces):
        raise source.truncated("a face stops short")
    colored = any(len(words) > int(words[0]) + 3 for words in faces)

    def face(words: list[str]) -> list[str]:
        end = int(words[0]) + 1
        if not colored:
            return words[:end]
        levels = np.array(words[end : end + 3] if len(words) >= end + 3 else _GREY, float)
        return words[:end] + [str(level) for level in levels / white_level(levels)]

    ply = ["ply", "format ascii 1.0", f"element vertex {header[4]}", *(f"property double {name}" for name in names)]
    ply += [f"element face {header[5]}", "property list int int vertex_indices"]
    ply += [f"property double {name}" for name in ("red", "green", "blue") if colored]
    rows = chain((words[: len(names)] for words in vertices), map(face, faces))
    return model_of_ply(source, read_text_elements(source, "\n".join([*ply, "end_header", *map(" ".join, rows)])))
