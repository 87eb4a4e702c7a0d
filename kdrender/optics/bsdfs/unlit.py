"""A surface that scatters nothing, and gives its own colour to whatever ray finds it."""

from kdrender.optics.bsdfs.interface import Bsdf

BSDF = Bsdf(name="unlit", type="unlit", emits_color=True)
