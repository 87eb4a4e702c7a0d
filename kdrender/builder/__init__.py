"""Triangles to a `.kdt`: a pass that measures them, the top splits, then regions side by side."""
