"""Many inputs in one command: their outputs' names, their files, and who renders each."""
