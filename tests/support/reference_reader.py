"""A reader of `.kdt` files, written from `docs/kdt-format.md` alone. It shares no code with the package."""

import json
import struct
import zlib
from collections import Counter

import numpy as np


class ReferenceReader:
    def __init__(self, path):
        self.data = data = bytearray(path.read_bytes())
        magic, self.version, count, self.directory, size, crc = struct.unpack_from("<8sIIQQI", data)
        assert (magic, size) == (b"\x89KDT\r\n\x1a\n", len(data)) and self.version in (1, 2)
        assert zlib.crc32(data[:60]) == struct.unpack_from("<I", data, 60)[0]
        assert zlib.crc32(data[self.directory :]) == crc
        self.sections = []
        for k in range(count):
            name, offset, size, crc = struct.unpack_from("<16sQQI", data, self.directory + 64 * k)
            assert zlib.crc32(data[offset : offset + size + -size % 64]) == crc
            self.sections.append((name.rstrip(b"\0").decode(), offset, size))
        self.facts = json.loads(self.section("facts"))
        self.extended = Counter()

    def section(self, wanted):
        return next(bytes(self.data[offset : offset + size]) for name, offset, size in self.sections if name == wanted)

    def node(self, position):
        """The tag, the position of the second word, and the target."""
        first, second = struct.unpack_from("<ii", self.data, position)
        if first & 3 != 3 or second >= 0:
            return first & 3, position + 4, position + (first & ~7)
        record = position + (first & ~7)
        (first,) = struct.unpack_from("<q", self.data, record)
        self.extended["leaf" if first & 3 == 3 else "inner"] += 1
        return first & 3, record + 8, record + (first & ~7)

    def leaves(self, position=None, cell=None):
        """Each leaf's cell, and its triangles' faces and corners, in the user's coordinates."""
        origin, scale = np.array(self.facts["origin"]), self.facts["scale"]
        cell = np.array(self.facts["cell"]) if cell is None else cell
        tag, second, target = self.node(position or self.facts["root"])
        if tag != 3:
            empty = [struct.unpack_from("<ii", self.data, target + side) == (3, 0) for side in (0, 8)]
            assert bool(self.data[second - (8 if second % 8 == 0 else 4)] & 4) == any(empty)
            assert not any(empty) or empty[1 - self.data[second] % 2]
            lower, upper = cell.copy(), cell.copy()
            lower[1, tag] = upper[0, tag] = struct.unpack_from("<f", self.data, second)[0]
            yield from self.leaves(target, lower)
            yield from self.leaves(target + 8, upper)
            return
        triangles = {}
        for entry in range(target, target + 4 * struct.unpack_from("<i", self.data, second)[0], 4):
            *numbers, face = struct.unpack_from(
                "<9fi", self.data, entry + 4 * struct.unpack_from("<i", self.data, entry)[0]
            )
            triangles[face] = np.reshape(numbers, (3, 3)).T / scale + origin
        yield cell / scale + origin, triangles

    def bvh_leaves(self, name, record_bytes, position=None, box=None):
        """Each leaf's box in the user's coordinates, and the positions of its records."""
        tag, second, target = self.node(position or self.facts[name]["root"])
        (count,) = struct.unpack_from("<i", self.data, second)
        if tag == 3:
            yield (
                box / self.facts["scale"] + self.facts["origin"],
                range(target, target + count * record_bytes, record_bytes),
            )
            return
        boxes = np.reshape(struct.unpack_from(f"<{6 * count}f", self.data, target + 8 * count), (2, 3, count))
        for child in range(count):
            yield from self.bvh_leaves(name, record_bytes, target + 8 * child, boxes[..., child])

    def instance(self, position):
        """Its triangles by their placed faces, in the user's coordinates and with their corners in the stored order."""
        *matrix, first_face, number = struct.unpack_from("<12dqi", self.data, position)
        matrix, prototype = np.reshape(matrix, (3, 4)), self.facts["prototypes"][number]
        origin, scale = np.array(self.facts["origin"]), self.facts["scale"]
        return {
            first_face + face: ((corners - origin) * scale @ matrix[:, :3].T + matrix[:, 3]) / scale + origin
            for _, triangles in self.leaves(prototype["root"], np.array(prototype["cell"]))
            for face, corners in triangles.items()
        }

    def capsule(self, name, position):
        """The face, the ends and the radius of a point or a line."""
        *start, face, radius = struct.unpack_from("<3fif", self.data, position)
        end = struct.unpack_from("<3f", self.data, position + 32) if name == "lines" else start
        start, end = np.divide([start, end], self.facts["scale"]) + self.facts["origin"]
        return self.facts[name]["first_face"] + face, start, end, radius / self.facts["scale"]

    def objects(self):
        """The name of each face's object."""
        stored = json.loads(self.section("objects"))
        names = [
            name
            for entry in stored["names"]
            for name in ([entry] if isinstance(entry, str) else (f"{entry[0]}[{k}]" for k in range(entry[1])))
        ]
        runs = (max(run for run in stored["runs"] if run[0] <= face) for face in range(self.facts["faces"]))
        return [names[first + (face - start) // each] for face, (start, each, first) in enumerate(runs)]

    def save(self, path):
        """With every checksum made right for what `data` now holds."""
        data = self.data
        for k, (_, offset, size) in enumerate(self.sections):
            struct.pack_into(
                "<I", data, self.directory + 64 * k + 32, zlib.crc32(data[offset : offset + size + -size % 64])
            )
        struct.pack_into("<I", data, 32, zlib.crc32(data[self.directory :]))
        struct.pack_into("<I", data, 60, zlib.crc32(data[:60]))
        path.write_bytes(data)
