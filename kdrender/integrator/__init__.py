"""A wavefront path tracer. Each stage is the body of a loop over a queue, and `pathtracer.py` has their order."""
