"""Regions agree on the normals of the triangles that they share, so smooth shading shows no seam.

Of the regions that have a triangle, one holds each corner's whole fan and knows its normal. The others say 0.
Their reports meet in buckets, like the triangles, so that any number of them fits the budget.
"""

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.buckets import Bucket, BucketStore

_FACE, _REGION, _PLACE, _NORMALS = 0, 1, 2, slice(3, 6)
_PARTITION = 1 << 18  # reports that are settled at once


class SeamNormals:
    def __init__(self, store: BucketStore) -> None:
        self._store, self._reports, self._answers = store, Bucket(), list[Bucket]()

    def report(self, faces: NDArray[np.int32], normals: NDArray[np.int32]) -> None:
        """What the next region knows of its shared triangles."""
        words = np.empty((len(faces), 6), np.int32)
        words[:, _FACE], words[:, _NORMALS] = faces, normals
        words[:, _REGION], words[:, _PLACE] = len(self._answers), np.arange(len(faces))
        self._answers.append(Bucket())
        if len(faces):
            self._store.add(self._reports, words.view(np.float32))

    def settle(self) -> None:
        partitions = [Bucket() for _ in range(0, self._reports.count, _PARTITION)]
        for rows in self._store.drain(self._reports):
            scrambled = rows.view(np.uint32)[:, _FACE] * np.uint32(0x9E3779B1) >> 8
            self._deal(rows.view(np.int32), scrambled % len(partitions), partitions)
        for partition in partitions:
            words = self._store.read(partition).view(np.int32).reshape(-1, 6)
            self._store.discard(partition)
            faces, which = np.unique(words[:, _FACE], return_inverse=True)
            known = np.zeros((len(faces), 3), np.int32)
            for corner, said in enumerate(words[:, _NORMALS].T):
                known[which[said != 0], corner] = said[said != 0]
            words[:, _NORMALS] = known[which]
            self._deal(words, words[:, _REGION], self._answers)

    def _deal(self, words: NDArray[np.int32], numbers: NDArray[np.integer], buckets: list[Bucket]) -> None:
        order = np.argsort(numbers)
        present, firsts = np.unique(numbers[order], return_index=True)
        for number, taken in zip(present, np.split(order, firsts)[1:], strict=True):
            self._store.add(buckets[number], words[taken].view(np.float32))

    def take(self, region: int) -> NDArray[np.int32]:
        """All three normals of each triangle that the region reported."""
        words = self._store.read(self._answers[region]).view(np.int32).reshape(-1, 6)
        self._store.discard(self._answers[region])
        return words[np.argsort(words[:, _PLACE]), _NORMALS]
