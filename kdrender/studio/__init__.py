"""Framing, lights and ground for a bare mesh. It is all worked out at render time, and never stored."""
