"""The `.kdt` container: named sections to and from a mapped file."""
