"""A quick look at the model, for the studio's choices."""

import numpy as np

from kdrender.integrator.aovs import CentreRays
from kdrender.integrator.config import Tile, View
from kdrender.integrator.context import RenderContext
from kdrender.integrator.pathtracer import batches
from kdrender.optics.bsdfs.interface import TRANSMITS
from kdrender.optics.camera import Camera
from kdrender.studio.choices import Preview


def preview(context: RenderContext, camera: Camera) -> Preview:
    tile = Tile(0, 0, *camera.resolution)
    (batch,) = batches(tile, tile.pixels, range(1), context.device.capacity)
    rays = CentreRays(context, View(camera), batch, aovs=())
    normals, albedos, flags = (
        np.array(rays.read(f"interaction.material.{name}")) for name in ("normal", "color", "flags")
    )
    return Preview(normals, albedos, flags & TRANSMITS != 0)
