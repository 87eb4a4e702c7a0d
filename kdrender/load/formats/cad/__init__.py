"""STEP and IGES, whose surfaces Open CASCADE turns into triangles."""
