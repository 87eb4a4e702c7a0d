"""Autodesk's FBX, through ufbx."""
