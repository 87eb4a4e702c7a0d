"""XAML, the markup of WPF. trimesh reads only the form that SOLIDWORKS writes, so a file is first put into that form.

It knows one kind of transform, in one place, and one way to write a colour. It passes over the others in silence.
"""

import io
import re
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from lxml import etree
from numpy.typing import NDArray
from trimesh import transformations

from kdrender.load.converting.scene import ConvertedScene
from kdrender.load.formats.general.loading import converted_scene, load_with_trimesh
from kdrender.load.formats.general.xaml_brushes import listed, numbers_in
from kdrender.load.formats.general.xaml_materials import Look, XamlMaterials
from kdrender.load.graph import SceneNode
from kdrender.load.model import Channel
from kdrender.load.parsing.xml import Element, children_of, parse_xml, tag_of
from kdrender.load.source import Source

_KEY = "{http://schemas.microsoft.com/winfx/2006/xaml}Key"
_RESOURCE = re.compile(r"\{\s*(?:Static|Dynamic)Resource\s+(?:ResourceKey\s*=\s*)?([^\s}]+)\s*\}")
_GUIDES = re.compile("Light|Grid|Coordinate|Text")  # words in the names of visuals that are no part of the model


class _Side(NamedTuple):
    """The front or the back of a `GeometryModel3D`."""

    positions: str
    transform: NDArray[np.float64]
    faces: NDArray[np.int64]
    uvs: NDArray[np.float64]  # one for each position
    look: Look


def convert(source: Source) -> ConvertedScene:
    """Return the scene of a XAML file."""
    root = parse_xml(source, io.BytesIO(source.path.read_bytes()))
    _inline_resources(root)
    _check_visuals(source, root)

    materials = XamlMaterials(source)
    models = [_sides_of(source, materials, model) for model in root.iter("{*}GeometryModel3D")]
    # The backs come last, so that the fronts have the numbers of the file's triangles.
    sides = [side for both in models for side in both[:1]] + [side for both in models for side in both[1:]]
    if not sides:
        raise source.unsupported("it holds no MeshGeometry3D", "give a XAML file with a 3D model")

    namespace = etree.QName(root).namespace or "urn:xaml"
    plain = etree.Element(f"{{{namespace}}}Model3DGroup")
    for side in sides:
        _add_plain_model(plain, side)
    scene = converted_scene(source, load_with_trimesh(source, etree.tostring(plain)))
    scene.images = materials.images
    for node in scene.root.children:
        _dress(scene, node, sides)
    return scene


def _check_visuals(source: Source, root: Element) -> None:
    """Refuse a visual whose shape a program would make, such as a toolkit's `SphereVisual3D`."""
    for element in root.iter("{*}*"):
        tag = tag_of(element)
        if not tag.endswith("Visual3D") or tag == "ModelVisual3D":
            continue
        holds_a_model = element.find(".//{*}GeometryModel3D") is not None
        if not holds_a_model and not _GUIDES.search(tag):
            raise source.undrawable(tag, element.sourceline)
        source.pass_over("element", tag, element.sourceline)


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    """Add a child in its parent's namespace, and return it."""
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, tag), attributes)


def _inline_resources(root: Element) -> None:
    """Move each resource to the elements that name it. XAML defines a resource before its first use."""
    resources: dict[str, Element] = {}
    used = set()
    for element in list(root.iter("{*}*")):
        for name, value in element.items():
            reference = _RESOURCE.fullmatch(value)
            if reference and reference[1] in resources:
                resource = resources[reference[1]]
                _add(element, f"{tag_of(element)}.{name.rpartition('}')[2]}").append(deepcopy(resource))
                del element.attrib[name]
                used.add(resource)
        if _KEY in element.attrib:
            resources[element.get(_KEY)] = element
    for resource in used:
        resource.getparent().remove(resource)


def _sides_of(source: Source, materials: XamlMaterials, model: Element) -> list[_Side]:
    """Return the front of a model, and then its back if that looks otherwise. A lone side is seen from both."""
    mesh = model.find(".//{*}MeshGeometry3D")
    if mesh is None:
        if "Geometry" in model.attrib:
            cause = f"the geometry {model.get('Geometry')[:60]} is not in the file"
            raise source.unsupported(cause, "write the mesh into it")
        return []
    positions = listed(mesh, "Positions")
    count = len(positions.split()) // 3
    if not count:
        return []
    indices = listed(mesh, "TriangleIndices")
    corners = np.array(indices.split(), np.int64) if indices else np.arange(count)
    source.check_indices(corners, count)
    faces = corners[: len(corners) // 3 * 3].reshape(-1, 3)

    given_uvs = numbers_in(mesh, "TextureCoordinates", "").reshape(-1, 2)[:count]
    uvs = np.pad(given_uvs, ((0, count - len(given_uvs)), (0, 0)))
    front = materials.look_of(model, "Material", given_uvs)
    back = materials.look_of(model, "BackMaterial", given_uvs)
    sides = [_Side(positions, _world_transform(source, model), faces, uvs, front or back or Look())]
    if front and back and front != back:
        sides.append(sides[0]._replace(faces=faces[:, ::-1], look=back))
    return sides


def _add_plain_model(group: Element, side: _Side) -> None:
    """Add a side to the group, with one matrix, one colour, and every attribute that trimesh takes for granted."""
    plain = _add(group, "GeometryModel3D")
    indices = " ".join(map(str, side.faces.ravel().tolist()))
    # trimesh would not turn the file's normals with the mesh, so they are not used.
    _add(plain, "MeshGeometry3D", Positions=side.positions, TriangleIndices=indices, Normals="0 0 0 " * len(side.uvs))
    matrix = " ".join(map(str, side.transform.T.ravel().tolist()))
    _add(_add(plain, "ModelVisual3D.Transform"), "MatrixTransform3D", Matrix=matrix)
    brush = _add(_add(plain, "DiffuseMaterial"), "DiffuseMaterial.Brush")
    _add(brush, "SolidColorBrush", Color=side.look.color, Opacity="1")


def _dress(scene: ConvertedScene, node: SceneNode, sides: list[_Side]) -> None:
    """Give trimesh's one mesh the materials and the UVs of the sides that it was joined from."""
    scene.description.materials = [side.look.material for side in sides]
    numbers = np.repeat(np.arange(len(sides), dtype=np.int32), [len(side.faces) for side in sides])
    (mesh,) = node.meshes
    uvs = None
    if any(side.look.material.maps for side in sides):
        uvs = Channel(np.concatenate([side.uvs for side in sides]), mesh.positions.indices)
    node.meshes = [replace(mesh, materials=numbers, uvs=uvs)]
    node.materials = None
    node.name = None  # which trimesh made up


def _vector(element: Element, prefix: str, default: float) -> NDArray[np.float64]:
    """Return the three attributes whose names end in X, Y and Z."""
    return np.array([element.get(prefix + axis, default) for axis in "XYZ"], float)


def _world_transform(source: Source, model: Element) -> NDArray[np.float64]:
    """Return the product of a model's own transform and those of the elements around it."""
    world = np.eye(4)
    for element in (model, *model.iterancestors()):
        if not tag_of(element).endswith("3D") and tag_of(element) != "Model3DGroup":
            continue
        world = _matrix_attribute(element, "Transform") @ world
        for holder in children_of(element):
            if tag_of(holder).endswith(".Transform"):
                world = _matrix_of_children(source, holder) @ world
    return world


def _matrix_attribute(element: Element, name: str) -> NDArray[np.float64]:
    """Return a matrix that is written as 16 numbers, which are meant for row vectors."""
    text = element.get(name, "Identity")
    if text == "Identity":
        return np.eye(4)
    return np.array(text.replace(",", " ").split(), float).reshape(4, 4).T


def _matrix_of_children(source: Source, holder: Element) -> NDArray[np.float64]:
    """Return the matrix that applies the transforms in an element, the first one first."""
    matrix = np.eye(4)
    for transform in children_of(holder):
        matrix = _matrix_of(source, transform) @ matrix
    return matrix


def _matrix_of(source: Source, transform: Element) -> NDArray[np.float64]:
    tag = tag_of(transform)
    if tag in ("Transform3DGroup", "Transform3DGroup.Children", "Transform3DCollection"):
        return _matrix_of_children(source, transform)
    if tag == "MatrixTransform3D" and not len(transform):
        return _matrix_attribute(transform, "Matrix")
    if tag == "TranslateTransform3D":
        return np.asarray(transformations.translation_matrix(_vector(transform, "Offset", 0)))
    if tag == "ScaleTransform3D":
        matrix = np.diag([*_vector(transform, "Scale", 1), 1])
    elif tag == "RotateTransform3D":
        matrix = _rotation_in(transform)
    else:
        raise source.unsupported(f"its {tag} on line {transform.sourceline} cannot be read", "convert it to GLB")
    centre = _vector(transform, "Center", 0)
    matrix[:3, 3] = centre - matrix[:3, :3] @ centre
    return matrix


def _rotation_in(transform: Element) -> NDArray[np.float64]:
    for rotation in transform.iter("{*}AxisAngleRotation3D"):
        axis = numbers_in(rotation, "Axis", "0 1 0")
        if axis.any():
            return np.array(transformations.rotation_matrix(np.radians(float(rotation.get("Angle", 0))), axis))
    for rotation in transform.iter("{*}QuaternionRotation3D"):
        x, y, z, w = numbers_in(rotation, "Quaternion", "0 0 0 1")
        return np.array(transformations.quaternion_matrix((w, x, y, z)))
    return np.eye(4)
