"""What every BSDF takes and gives."""

from typing import NamedTuple

from kdrender.lanes import Float, Int, Vec3

KINDS = ("diffuse", "pbr", "unlit", "glass", "rough_glass", "thin_glass")
DIFFUSE, PBR, UNLIT, GLASS, ROUGH_GLASS, THIN_GLASS = range(len(KINDS))  # from GLASS on, light passes through


class MaterialPoint(NamedTuple):
    """A material at one point, as one path sees it."""

    kind: Int
    normal: Vec3  # for shading; `outgoing` lies above it
    outgoing: Vec3
    color: Vec3
    metallic: Float
    roughness: Float
    eta: Float  # the index of refraction beyond the surface, over that on this side


class BsdfEval(NamedTuple):
    value: Vec3
    pdf: Float  # with which `sample` picks the direction


class BsdfSample(NamedTuple):
    direction: Vec3
    weight: Vec3  # value / pdf
    pdf: Float  # infinite for a direction that no other technique can find
