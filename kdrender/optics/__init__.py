"""The formulas of light, over lanes: sampler, camera, textures, BSDFs and lights."""
