"""Pixar's USD, in its text, binary and packaged forms."""
