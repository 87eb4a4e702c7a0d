"""Prints the shape of an EXR's RGB pixels, and then those.

It is a program of its own, since OpenEXR prints its complaints on both streams, and those are the user's.
"""

import os
import sys

import numpy as np
import OpenEXR

if __name__ == "__main__":
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    try:
        channels = OpenEXR.File(sys.argv[1], separate_channels=True).parts[0].channels
    except (IndexError, RuntimeError, ValueError):
        sys.exit("it is truncated or damaged")
    names = "RGB" if channels.keys() >= set("RGB") else "YYY"
    if names[0] not in channels or "RY" in channels:
        sys.exit("it has no R, G and B channels")
    pixels = np.stack([channels[name].pixels for name in names], axis=-1, dtype=np.float32)
    with output:
        output.write(np.array(pixels.shape, np.int64).data)
        output.write(pixels.data)
