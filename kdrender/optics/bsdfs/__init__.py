"""One BSDF a file, each with `sample` and, unless it is perfectly smooth, `evaluate`.

Directions are unit vectors in the world that point away from the surface. Values include the cosine, and
densities are per solid angle.
"""
