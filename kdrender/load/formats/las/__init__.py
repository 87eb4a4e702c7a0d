"""LAS and LAZ, the formats of laser scans."""
