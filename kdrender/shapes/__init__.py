"""Rays, boxes and what rays can hit."""
