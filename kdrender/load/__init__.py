"""Users' files to chunks of triangles and to materials."""
