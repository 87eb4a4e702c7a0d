"""Installs the project as users do, and runs it as a user who can write neither to the package nor to a home.

`make installs` runs it. It downloads every dependency three times, so it is not part of the tests.
Under root it runs the commands as `nobody`, who must be able to reach Python: `make installs PYTHON=/usr/bin/python3`.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
NOBODY = 65534


def call(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def installed(folder, *requirements):
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--quiet", *requirements)
    return folder / "bin"


def try_the_commands(programs, folder):
    folder.mkdir()
    folder.chmod(0o777)
    shutil.copy(ROOT / "scenes/parts/knot.ply", folder)
    call("chmod", "-R", "a-w", programs.parent)
    user = {"user": NOBODY} if os.getuid() == 0 else {}
    for words in ("build knot.ply", "inspect knot.kdt --verify", "render knot.kdt --resolution 64 -j2"):
        call(
            programs / "kdrender",
            *words.split(),
            cwd=folder,
            env={"HOME": "/dev/null"},
            stdout=subprocess.DEVNULL,
            **user,
        )
    assert (folder / "knot.png").stat().st_size > 1000


def lower_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = project["dependencies"] + [need for extra in project["optional-dependencies"].values() for need in extra]
    return [f"{found[1]}=={found[2]}" for need in needs if (found := re.match(r"([\w-]+)>=([\w.]+)", need))]


with tempfile.TemporaryDirectory() as name:
    (work := Path(name)).chmod(0o755)
    call(installed(work / "tools", "pip") / "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", work, ROOT)
    (wheel,) = work.glob("*-py3-none-any.whl")
    for kind, requirement in (("wheel", wheel), ("git", f"git+{ROOT.as_uri()}")):
        try_the_commands(installed(work / kind, requirement), work / f"{kind}-user")
        print(f"{kind}: the three commands work", flush=True)
    call(
        installed(work / "oldest", f"{wheel}[test]", *lower_bounds()) / "python",
        "-m",  # some tests need the checkout on the path
        "pytest",
        "-q",
        "-n2",
        "--dist=loadfile",
        cwd=ROOT,
    )
