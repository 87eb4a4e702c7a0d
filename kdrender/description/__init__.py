"""What a scene is made of and lit by, as plain data. Its fields and their defaults are part of the file format."""
