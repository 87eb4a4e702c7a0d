"""Chooses each frame's view, lights, ground and backdrop. It is all worked out for a render, and no `.kdt` has it."""
