"""A wavefront path tracer. Each stage is a loop over a queue, compiled when a scene first needs it."""
