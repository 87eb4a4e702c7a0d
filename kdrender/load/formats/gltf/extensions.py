"""Which extensions a glTF may use, and what is said of the others."""

import re

from kdrender.load.formats.gltf.accessors import Document
from kdrender.load.formats.gltf.materials import LAYERS
from kdrender.load.source import Source

_SUPPORTED = {
    *LAYERS,
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_draco_mesh_compression",
    "KHR_lights_punctual",
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_unlit",
    "KHR_materials_variants",
    "KHR_mesh_quantization",
    "EXT_meshopt_compression",
    "KHR_meshopt_compression",
    "KHR_texture_basisu",
    "KHR_texture_transform",
}
# In the names of extensions that change no pixel, and of those that change the look and not the geometry.
_UNSEEN = re.compile("xmp|metadata|features|animation|interactivity|audio|physics|_lod")
_LOOK = re.compile("material|texture|light|technique|_blend|displaymapping", re.IGNORECASE)


def check_extensions(source: Source, document: Document) -> None:
    required, used = (
        [str(name) for name in document.json.get(key, ()) if name not in _SUPPORTED and not _UNSEEN.search(name)]
        for key in ("extensionsRequired", "extensionsUsed")
    )
    if lacking := sorted({name for name in required if not _LOOK.search(name)}):
        raise source.unsupported(
            f"it requires {' and '.join(lacking)}, which kdrender lacks", "export it again without that"
        )
    for name in used + required:
        source.pass_over("extension", name)
