"""Writes what `--export-mesh` asks for: a scene's triangles as they were drawn, in the world of its cameras."""

from pathlib import Path

from kdrender.errors import KdrenderError, warn
from kdrender.load.exporting import AS_TEXT, encoded, mesh_of
from kdrender.load.model import MODEL_KINDS
from kdrender.marks import Mark, replacing_with_record
from kdrender.memory import Budget
from kdrender.scene.mapped import MappedScene
from kdrender.session.session import Session
from kdrender.shapes.primitive import KINDS, POINT, TRIANGLE


def export_mesh(path: Path, session: Session, moment: int, mark: Mark) -> None:
    """Write the mesh of one moment. A cloud is written as its points."""
    file_type = path.suffix[1:].lower()
    if file_type not in AS_TEXT and (step := session.ranges.harmful_rounding("position")):
        raise KdrenderError(f"{path}: it would round the vertices to steps of {step:.2g}; write OBJ, or normalize")
    scene = session.scene_at(moment)
    kind = _kind_to_write(path, scene, file_type)
    budget = Budget(session.options.max_memory, scene.name)
    cuts = session.setup.config.cuts if session.options.clip else ()  # those that open a room serve only the picture
    vertices, faces = mesh_of(scene, kind, cuts, budget, path.parent)
    if not len(vertices):
        raise KdrenderError(f"{path}: clip leaves nothing to write; move the plane, or turn it round")
    view = session.views[0]
    in_world = (vertices - view.centre) / view.unit @ view.to_world[:3, :3].T
    with replacing_with_record(path, mark) as file:
        file.write(encoded(in_world, faces, file_type))


def _kind_to_write(path: Path, scene: MappedScene, file_type: str) -> int:
    """Return the one kind of primitive that goes into the file, and warn of any others."""
    kind = TRIANGLE if scene.report["triangles"] else POINT
    if not scene.report[KINDS[kind]]:
        raise KdrenderError(f"{scene.name}: it has no triangles or points to write; leave out --export-mesh")
    if kind == POINT and file_type in ("stl", "off"):
        raise KdrenderError(f"{path}: such a file cannot hold a cloud of points; end the name in .ply")
    if others := [name for name in MODEL_KINDS if name != KINDS[kind] and scene.report.get(name)]:
        warn(f"{path}: it holds the model's {KINDS[kind]}, without its {' and '.join(others)}")
    return kind
