"""3DXML, Dassault's zipped assemblies. trimesh reads them, from a copy that is rearranged so that it loses nothing.

A product structure links `Reference3D`s, which are parts and assemblies, through `Instance3D`s. An `InstanceRep` gives
a part a `ReferenceRep`, which names the file with its triangles.
"""

import io
import zipfile
from collections import defaultdict
from copy import deepcopy
from functools import partial

from lxml import etree

from kdrender.load.assets.archive import opened_archive
from kdrender.load.converting.scene import ConvertedScene
from kdrender.load.formats.general.loading import converted_scene, load_with_trimesh
from kdrender.load.formats.general.threedxml_documents import Documents, is_xml
from kdrender.load.graph import SceneNode, check_graph
from kdrender.load.parsing.xml import Element, parse_xml
from kdrender.load.source import Source

_Y_UP_PROGRAMS = ("solidworks", "abaqus")  # the file does not say which way is up. CATIA has Z
_LIBRARY = "CATMaterialRef.3dxml"  # of the materials
_COLOR = "{*}SurfaceAttributes/{*}Color"
_MATERIAL = "{*}SurfaceAttributes/{*}MaterialApplication/{*}MaterialId"
_WRAPPING_IDS = 4  # that `_place_piece` adds to the path from the root to a part


def convert(source: Source) -> ConvertedScene:
    """Return the scene of a 3DXML, zipped or not."""
    with source.path.open("rb") as file:
        is_unzipped = is_xml(file.read(256))
    members: dict[str, bytes] = {}
    if is_unzipped:
        root_name = source.path.name
        documents = Documents(source, root_name, partial(_file_beside, source))
    else:
        with opened_archive(source, source.path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        if "Manifest.xml" not in members:
            raise source.mistaken_for("3DXML")
        root_name = parse_xml(source, io.BytesIO(members["Manifest.xml"]), "its manifest").findtext("{*}Root")
        documents = Documents(source, root_name, partial(_member, source, members))
    structure = documents.joined_structure()
    _check_structure(source, structure)
    for name, document in documents.parsed.items():
        members.pop(name, None)  # which trimesh would parse for nothing
        for setting in document.iter("{*}DefaultViewProperty"):
            _check_view_setting(source, setting)
        if _LIBRARY not in members and document.find(".//{*}MaterialApplication") is not None:
            source.warn_once(f"its materials are left out, since they are read only from a {_LIBRARY} in its archive")

    names = {part.get("id"): part.get("name", "") for part in structure.iter("{*}Reference3D")}
    for element in structure.iter("{*}Reference3D", "{*}Instance3D"):
        element.set("name", "part")  # trimesh needs one, but we take the names from `names`
    pieces = _separate_pieces(structure, documents.geometry)
    if not pieces:
        raise source.unsupported("none of its parts has triangles", "export it with its surfaces, or as STEP")
    members |= pieces
    members["Manifest.xml"] = b"<Manifest><Root>joined</Root></Manifest>"
    members["joined"] = b"<Model_3dxml>%s</Model_3dxml>" % etree.tostring(structure)

    program = documents.parsed[root_name].findtext("{*}Header/{*}Generator", "").lower()
    up = "+Y" if program.startswith(_Y_UP_PROGRAMS) else "+Z"
    scene = converted_scene(source, load_with_trimesh(source, _zipped(members)), up, has_normals=True)
    scene.root = _regrouped(scene.root, names)
    return scene


def _member(source: Source, members: dict[str, bytes], name: str) -> bytes:
    if name not in members:
        raise source.unsupported(f"the part {name} is not in its archive", "export it with all its parts, or as STEP")
    return members[name]


def _file_beside(source: Source, name: str) -> bytes:
    """Return an unzipped document, or one of the files that it names, which are its assets."""
    return source.path.read_bytes() if name == source.path.name else source.needed_asset(name)


def _check_view_setting(source: Source, setting: Element) -> None:
    """Refuse a setting of the default view that moves or hides a part. One that turns the whole is harmless."""
    if setting.find("{*}RelativePosition") is not None and len(setting.findall("{*}OccurenceId/{*}id")) > 1:
        raise source.unsupported("its view moves single parts, which would be misplaced", "export it as STEP")
    if any(element.get("visible") in ("false", "0") for element in setting.iter("{*}*")):
        raise source.unsupported("its view hides single parts, which would be drawn", "export it as STEP")
    if setting.find("{*}GraphicProperties") is not None:
        source.warn_once("the colours that its view sets for single instances are left out")


def _zipped(members: dict[str, bytes]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def _check_structure(source: Source, structure: Element) -> None:
    """Refuse a missing part, which trimesh would skip, and a graph past our limits, which it would walk."""
    nodes = {element.get("id"): SceneNode() for element in structure.iter("{*}Reference3D", "{*}ReferenceRep")}
    for instance in structure.iter("{*}Instance3D", "{*}InstanceRep"):
        parent = instance.findtext("{*}IsAggregatedBy")
        child = instance.findtext("{*}IsInstanceOf")
        if parent not in nodes or child not in nodes:
            raise source.error("its assembly places a part that it does not define")
        nodes[parent].children.append(nodes[child])
    check_graph(str(source.path), nodes[structure.get("root")])


def _separate_pieces(structure: Element, geometry: dict[str, Element]) -> dict[str, bytes]:
    """Give each piece of each part a file and a name of its own, and return those files.

    trimesh keeps only one of the meshes whose parts have the same name, and only one texture that tiles for each mesh.
    """
    owners = defaultdict[str, list[str]](list)  # the parts that have each representation
    for instance in structure.iter("{*}InstanceRep"):
        owners[instance.findtext("{*}IsInstanceOf")].append(instance.findtext("{*}IsAggregatedBy"))
    etree.strip_elements(structure, "{*}InstanceRep", "{*}ReferenceRep")

    files: dict[str, bytes] = {}
    for representation_id, meshes in geometry.items():
        for piece in _pieces_of(deepcopy(meshes)):  # two representations may share them
            piece_id = f"piece-{len(files)}"
            files[piece_id] = etree.tostring(piece)
            for number, owner in enumerate(owners[representation_id]):
                _place_piece(structure, piece_id, owner, is_first_use=number == 0)
    return files


def _place_piece(structure: Element, piece: str, owner: str, is_first_use: bool) -> None:
    """Put a piece below the part that owns it, within a new part whose name is the piece's id."""

    def add_instance(tag: str, instance_id: str, parent: str, child: str) -> None:
        instance = etree.SubElement(structure, tag, id=instance_id, name=piece)
        etree.SubElement(instance, "IsAggregatedBy").text = parent
        etree.SubElement(instance, "IsInstanceOf").text = child

    if is_first_use:
        etree.SubElement(structure, "ReferenceRep", id=piece, format="TESSELLATED", associatedFile=piece)
        etree.SubElement(structure, "Reference3D", id=f"{piece}-part", name=piece)
        add_instance("InstanceRep", f"{piece}-use", f"{piece}-part", piece)
    add_instance("Instance3D", f"{piece}-in-{owner}", owner, f"{piece}-part")


def _pieces_of(document: Element) -> list[Element]:
    """Return a part's meshes as documents: one for each material that may have a texture, and one for the rest."""
    etree.strip_elements(document, "{*}PolygonalLOD")  # coarser copies, which trimesh would draw too
    groups = defaultdict[str | None, list[Element]](list)
    for vertices in list(document.iter("{*}VertexBuffer")):
        mesh = vertices.getparent()
        if mesh.find("{*}Faces/{*}Face") is None:
            continue
        _spell_out(mesh)
        material = mesh.find(_MATERIAL)
        may_have_texture = material is not None and vertices.find("{*}TextureCoordinates") is not None
        groups[material.get("id") if may_have_texture else None].append(mesh)

    pieces = []
    for meshes in groups.values():
        piece = etree.Element("Root")
        for mesh in meshes:
            content = list(mesh.iterchildren("{*}SurfaceAttributes", "{*}Faces", "{*}VertexBuffer"))
            etree.SubElement(piece, "Rep").extend(content)
        pieces.append(piece)
    return pieces


def _spell_out(mesh: Element) -> None:
    """Give a mesh normals, and give each of its faces the colour that it inherits and a `Faces` of its own.

    trimesh would draw each face again with every later one in the same `Faces`.
    """
    vertices = mesh.find("{*}VertexBuffer")
    if vertices.find("{*}Normals") is None:
        count = len(vertices.findtext("{*}Positions").replace(",", " ").split())
        etree.SubElement(vertices, "Normals").text = "0 " * count  # which count as not given
    has_material = mesh.find(_MATERIAL) is not None
    for face in mesh.findall("{*}Faces/{*}Face"):
        if face.find(_COLOR) is None and not has_material:
            inherited = [color for above in face.iterancestors() for color in above.iterfind(_COLOR)]
            if inherited:
                etree.SubElement(face, "SurfaceAttributes").append(deepcopy(inherited[0]))
        etree.SubElement(mesh, "Faces").append(face)


def _regrouped(flat: SceneNode, names: dict[str, str]) -> SceneNode:
    """Return a graph with a named node for each placed part and assembly, and the pieces below those.

    trimesh puts all pieces below one node. It names each by its path, where ids of parts and instances alternate.
    """
    root = SceneNode()
    groups: dict[tuple[str, ...], SceneNode] = {}
    for piece in (piece for top in flat.children for piece in top.children):
        path = tuple(str(piece.name).rpartition("#")[2].split(":")[:-_WRAPPING_IDS])
        group = root
        for end in range(1, len(path) + 1, 2):
            if path[:end] not in groups:
                groups[path[:end]] = SceneNode(name=names[path[end - 1]])
                group.children.append(groups[path[:end]])
            group = groups[path[:end]]
        piece.name = None
        group.children.append(piece)
    return root
