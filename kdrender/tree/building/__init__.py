"""From shapes to a subtree's bytes, on each device."""
