"""The wavefront's stages. Each is compiled when a scene first needs it."""
