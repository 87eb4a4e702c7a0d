"""A scene's parts by name, and which faces belong to each."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Run(NamedTuple):
    """From a face on, objects follow each other with so many faces each."""

    first_face: int
    faces_each: int
    first_object: int


@dataclass
class Objects:
    """With no names, the whole model is one object. An empty name stands for the model's."""

    names: list[str | tuple[str, int]] = field(default_factory=list)  # a pair is for so many copies
    runs: dict[int, list[Run]] = field(default_factory=dict)  # by kind of primitive, and counted within that
    count: int = 0

    def add(self, name: str, copies: int | None = None) -> int:
        """Returns the first one's number."""
        self.names.append(name if copies is None else (name, copies))
        first, self.count = self.count, self.count + (1 if copies is None else copies)
        return first

    def assign(self, kind: int, run: Run) -> None:
        """It lasts until the next one of its kind."""
        runs = self.runs.setdefault(kind, [])
        for face, each, number in runs[-1:]:
            if each == run.faces_each and face + (run.first_object - number) * each == run.first_face:
                return
        runs.append(run)

    def to_json(self, first_faces: list[int]) -> bytes:
        """`first_faces` has the number of each kind's."""
        runs = [(first_faces[kind] + face, *rest) for kind in sorted(self.runs) for face, *rest in self.runs[kind]]
        return json.dumps({"names": self.names, "runs": runs}, separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, text: bytes, most: int) -> "Objects":
        """All its runs are under the first kind."""
        stored, objects = json.loads(text), cls()
        for entry in stored["names"]:
            name, copies = (entry, None) if isinstance(entry, str) else (entry[0], range(most + 1).index(int(entry[1])))
            objects.add(str(name), copies)
        runs = np.array(stored["runs"], np.int64).reshape(-1, 3)
        if objects.count > most or not len(runs) or runs[:, 1].min() < 1:
            raise ValueError("its objects make no sense")
        objects.runs[0] = list(map(Run._make, runs.tolist()))
        return objects

    def listed(self, model_name: str) -> list[str]:
        names = []
        for entry in self.names or [""]:
            if isinstance(entry, str):
                names.append(entry or model_name)
            else:
                names += [f"{entry[0] or model_name}[{copy}]" for copy in range(entry[1])]
        return names


def objects_of(faces: NDArray[np.int64], runs: NDArray[Any]) -> NDArray[np.int64]:
    """`runs` has a row for each `Run`, in order. A miss gives -1."""
    first_face, faces_each, first_object = np.moveaxis(runs[np.searchsorted(runs[:, 0], faces, "right") - 1], -1, 0)
    return np.where(faces < 0, -1, first_object + (faces - first_face) // faces_each)
