"""Which images a model may use, as far as can be told without loading it."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from kdrender.load.text import decoded

_START = 1 << 20  # bytes in which a model is taken to name its libraries and its images
_NAME = r"(?<![^\s\"'<>/\\])[^\s\"'<>/\\]{1,255}\.(?:png|jpe?g|webp|gif)"


def _start_of(path: Path) -> str:
    with suppress(OSError, ValueError), path.open("rb") as file:
        return decoded(file.read(_START))
    return ""


def images_mentioned(model: Path) -> set[str]:
    """The last word of each one's name, in lower case."""
    text = _start_of(model) if model.suffix.lower() in (".obj", ".ply", ".gltf", ".dae", ".toml") else ""
    text += "\n".join(_start_of(model.parent / name.strip()) for name in set(re.findall(r"(?m)^mtllib (.+)", text)))
    return set(re.findall(_NAME, unquote(text).lower()))
