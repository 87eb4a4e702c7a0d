"""Takes a KTX2 file with an ETC1S or UASTC image, and prints that as RGBA bytes.

It is a program of its own, since the transcoder is native code that a damaged file may crash.
"""

import sys

import opengl_basisu

from kdrender.interpreter import private_output

if __name__ == "__main__":
    with private_output() as output:
        output.write(opengl_basisu.open(sys.stdin.buffer.read()).transcode("rgba8").data.tobytes())
