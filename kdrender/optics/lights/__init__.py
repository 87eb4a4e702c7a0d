"""One kind of light a file. `interface.py` says what each provides.

The table has those that lie infinitely far away. Lamps (`point.py`) and emitters (`area.py`) are chosen by `tree.py`.
"""

from kdrender.optics.lights import ambient, backdrop, distant, environment_map, point, softbox, uniform_environment

LIGHTS = (
    environment_map.LIGHT,
    uniform_environment.LIGHT,
    distant.LIGHT,
    softbox.LIGHT,
    backdrop.LIGHT,
    ambient.LIGHT,
)
LIGHT_TYPES = {name: keys for kind in LIGHTS for name, keys in kind.types.items()} | point.TYPES
STUDIO_LIGHT_TYPES = [kind.name for kind in LIGHTS if kind.studio_only]
