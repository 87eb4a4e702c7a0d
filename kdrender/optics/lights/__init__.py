"""One kind of light a file. `interface.py` says what each provides.

`area.py` is not in the table: emitters are a part of the model, so they have stages of their own that read it.
"""

from kdrender.optics.lights import ambient, backdrop, distant, environment_map, point, softbox, uniform_environment

LIGHTS = (
    environment_map.LIGHT,
    uniform_environment.LIGHT,
    distant.LIGHT,
    point.LIGHT,
    softbox.LIGHT,
    backdrop.LIGHT,
    ambient.LIGHT,
)
LIGHT_TYPES = {name: keys for kind in LIGHTS for name, keys in kind.types.items()}
STUDIO_LIGHT_TYPES = [kind.name for kind in LIGHTS if kind.studio_only]
