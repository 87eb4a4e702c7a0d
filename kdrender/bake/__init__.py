"""Triangles to a `.kdt`: a survey, the top splits, then regions side by side."""
