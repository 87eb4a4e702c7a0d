"""Prints the shape of an EXR's display window, and then its pixels in linear sRGB.

It is a program of its own, since OpenEXR prints its complaints on both streams, and those are the user's.
"""

import sys

import numpy as np
import OpenEXR

from kdrender.image.primaries import SRGB, in_srgb
from kdrender.interpreter import private_output

if __name__ == "__main__":
    output = private_output()
    try:
        part = OpenEXR.File(sys.argv[1], separate_channels=True).parts[0]
    except (IndexError, RuntimeError, ValueError):
        sys.exit("it is truncated or damaged")
    channels, header = part.channels, part.header
    names = "RGB" if channels.keys() >= set("RGB") else "YYY"
    if names[0] not in channels or "RY" in channels:
        sys.exit("it has no R, G and B channels")
    if header.get("envmap") == OpenEXR.ENVMAP_CUBE:
        sys.exit("it is a cube map, and not a panorama by latitude and longitude")
    pixels = np.stack([channels[name].pixels for name in names], axis=-1, dtype=np.float32)
    (low, high), (shown_low, shown_high) = (
        np.array(header[name], int)[:, ::-1] for name in ("dataWindow", "displayWindow")
    )
    if (low != shown_low).any() or (high != shown_high).any():
        start = np.maximum(low, shown_low)
        stop = np.maximum(np.minimum(high, shown_high) + 1, start)
        shown = np.zeros((*(shown_high - shown_low + 1), 3), np.float32)
        shown[*map(slice, start - shown_low, stop - shown_low)] = pixels[*map(slice, start - low, stop - low)]
        pixels = shown
    with output:
        output.write(np.array(pixels.shape, np.int64).data)
        output.write(in_srgb(pixels, header.get("chromaticities", SRGB)).data)
