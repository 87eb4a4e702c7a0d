"""One BSDF a file. `interface.py` says what each provides."""

from kdrender.description.material import Material
from kdrender.optics.bsdfs import diffuse, glass, layered, pbr, rough_glass, thin_glass, unlit
from kdrender.optics.bsdfs.interface import Bsdf

BSDFS = (
    diffuse.BSDF,
    pbr.BSDF,
    glass.BSDF,
    rough_glass.BSDF,
    thin_glass.BSDF,
    unlit.BSDF,
    layered.BSDF,
)
MATERIAL_TYPES = {bsdf.type: bsdf for bsdf in BSDFS}


def bsdf_of(material: Material) -> Bsdf:
    return next(bsdf for bsdf in reversed(BSDFS) if bsdf.type == material.type and bsdf.suits(material))
