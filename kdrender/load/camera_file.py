from pathlib import Path
from typing import Any


def read_cameras(path: Path, resolution: Any) -> Any:
    raise NotImplementedError
