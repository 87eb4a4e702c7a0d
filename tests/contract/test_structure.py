"""The package's rows, its compile cache, and what it imports when."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import KDRENDER
from support.shapes import built, square

import kdrender
from kdrender.lanes import cache as compiling

PACKAGE = Path(kdrender.__file__).parent
ROWS = [
    "cli",
    "batch",
    "api",
    "session",
    "builder",
    "load integrator studio pool",
    "scene",
    "options",
    "tree optics kdt",
    "shapes image description",
    "lanes checks files memory progress signals",
    "errors interpreter timing",
]
ROW = {name: row for row, names in enumerate(ROWS) for name in names.split()}
ONLY_USER = {
    "click": "cli",
    "tqdm": "cli",
    "trimesh": "load",
    "imageio": "image",
    "OpenEXR": "image",
    "llvmlite": "lanes",
    "numba": "lanes",
    "distributed": "pool",
}


def imports():
    for path in PACKAGE.rglob("*.py"):
        owner = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())) if not owner.startswith("__") else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    yield (
                        owner,
                        (f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name).split("."),
                    )


def test_a_package_imports_only_from_rows_below_its_own():
    ours = {(owner, name[1]) for owner, name in imports() if name[0] == "kdrender" and name[1:] and name[1] in ROW}
    assert len(ours) > 30
    assert not {(owner, other) for owner, other in ours if other != owner and ROW[other] <= ROW[owner]}


def test_each_library_has_one_user():
    assert not {(owner, name[0]) for owner, name in imports() if ONLY_USER.get(name[0], owner) != owner}


def test_no_pattern_repeats_a_group_possessively():
    """Debian 12 has Python 3.11.2, which matches these wrongly."""
    possessive = re.compile(r"\)([?*+]|\{+[\d,]+\}+)\+")
    assert not [path.name for path in PACKAGE.rglob("*.py") if possessive.search(path.read_text())]


def test_an_edit_to_a_callee_changes_only_its_callers_fingerprints(monkeypatch):
    modules, source = ("kdrender.tree.tracing.stream", "kdrender.builder.normals"), compiling._source
    before = [compiling.fingerprint(module) for module in modules]
    monkeypatch.setattr(
        compiling, "_source", lambda name: source(name) + b"#" * (name == "kdrender.tree.tracing.leaves")
    )
    assert [compiling.fingerprint(module) == old for module, old in zip(modules, before, strict=True)] == [False, True]


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["render", "--help"], ["inspect", "a.kdt"]])
def test_quick_commands_do_not_import_numba(words):
    built(square(), "a.kdt")
    log = subprocess.run(
        [sys.executable, "-X", "importtime", *KDRENDER[1:], *words], capture_output=True, text=True, check=True
    ).stderr
    assert "click" in log and "numba" not in log and "trimesh" not in log
