"""The film, tone mapping and image files."""
