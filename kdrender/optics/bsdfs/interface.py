"""What every BSDF takes and gives.

Directions are unit vectors in world space that point away from the surface. `outgoing` leads back along the path,
towards the camera, and `incoming` leads on, towards the light. Values include the cosine, and densities are per solid
angle.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kdrender.description.material import Material
from kdrender.lanes import Float, Int, Mask, Queue, Static, Vec2, Vec3, inline
from kdrender.optics.bsdfs.albedos import Albedos, ggx_albedos

NoLobes = Float  # the lobes of a BSDF that prepares nothing. They are never read

# The flags of a material, which are all that the integrator's stages may ask of it.
SCATTERS = 1  # a path can go on from it
NON_DELTA = 2  # it has a value for a given direction, so light samples are of use
TRANSMITS = 4  # a path can go on from its far side
EMITS_COLOR = 8  # it gives its own colour to any ray that finds it
GLOSSY = 16  # it has a roughness
CLEAR = 32  # it transmits, and in some places at least it is no rougher than `LIGHT_FROST`

SMOOTH = 0.03  # the roughness up to which glass is exactly smooth
LIGHT_FROST = 0.15  # the roughness up to which glass spreads a ray by no more than a few degrees
LEAST_BENDING = 0.01  # of an index of refraction from 1. A solid that bends less lets light straight through


class MaterialPoint(NamedTuple):
    """A material at one point, as one path sees it. A field that `Material` has too starts with that value."""

    bsdf: Int  # its place in `BSDFS`
    flags: Int
    color: Vec3
    metallic: Float
    roughness: Float
    eta: Float  # the index of refraction beyond the surface, over that on this side
    normal: Vec3  # for shading; `outgoing` lies above it
    outgoing: Vec3


class BsdfEval(NamedTuple):
    """A BSDF's answer for a given incoming direction."""

    value: Vec3
    pdf: Float  # with which `sample` picks the direction


class BsdfSample(NamedTuple):
    """An incoming direction that a BSDF has picked."""

    direction: Vec3
    weight: Vec3  # value / pdf
    pdf: Float  # infinite for a direction that no other technique can find


class Split(NamedTuple):
    """The shares of the light along `outgoing` that a smooth surface mirrors and lets through."""

    reflected: Vec3
    passed: Vec3


@dataclass(frozen=True, eq=False, kw_only=True)
class Bsdf(Static):
    """A BSDF's functions, and what it declares to the integrator.

    Each function takes the material at a point, and the BSDF's *lobes* there. Those are a record of its own, which
    `prepare` works out once, for `sample` and `evaluate` to share.
    """

    type: str  # of the materials that it draws, in files
    suits: Callable[[Material], bool] = lambda _: True  # where one type has several BSDFs, the last that does is taken
    parameters: tuple[str, ...] = ()  # the fields of `Material` that it reads, beside the colour
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for those that a scene file leaves out
    transmits: bool = False  # whatever its parameters are
    emits_color: bool = False
    reads_layers: bool = False  # then its lobes have a field `layers`, which the integrator fills before `prepare`

    data: Any = Queue[NoLobes]  # the queue of its lobes
    prepare: Callable[[MaterialPoint, Any, Albedos], Any] | None = None
    albedos: Callable[[], Albedos] = ggx_albedos  # returns the tables that `prepare` takes
    # `sample` takes two random numbers for a direction, and one to choose a lobe. A delta BSDF has no `evaluate`.
    sample: Callable[[MaterialPoint, Any, Vec2, Float], BsdfSample] | None = None
    evaluate: Callable[[MaterialPoint, Any, Vec3], BsdfEval] | None = None
    split: Callable[[MaterialPoint, Any], Split] | None = None  # for shadow rays, if it can transmit

    def flags_of(self, material: Material) -> int:
        """Return the flags of a material that this BSDF draws."""
        flags = 0
        if self.sample:
            flags |= SCATTERS
        if self.evaluate:
            flags |= NON_DELTA
        if self.transmits or ("transmission" in self.parameters and material.transmission):
            flags |= TRANSMITS
            may_be_smooth = material.roughness <= LIGHT_FROST or "roughness" in material.maps or not self.evaluate
            if may_be_smooth and not material.anisotropy:
                flags |= CLEAR
        if self.emits_color:
            flags |= EMITS_COLOR
        if "roughness" in self.parameters:
            flags |= GLOSSY
        return flags


@inline
def has(material: MaterialPoint, flag: int) -> Mask:
    return (material.flags & flag) != 0


@inline
def is_clear(material: MaterialPoint, roughest: float) -> Mask:
    """Return whether light passes here, through a surface that is no rougher than `roughest`."""
    return has(material, CLEAR) & ((material.roughness <= roughest) | ~has(material, NON_DELTA))
