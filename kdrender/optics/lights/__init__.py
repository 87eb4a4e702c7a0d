"""One kind of light a file. `sample` picks a direction towards it, and `seen` weighs a ray that finds it.

No ray finds a lamp, and the sky's radiance needs no weighing. An emitting triangle is sampled in two steps, `choose`
and `towards_point`.

Directions are unit vectors that point towards the light, and densities are per solid angle.
"""
