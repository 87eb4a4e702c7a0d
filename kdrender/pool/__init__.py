"""Runs tasks in place or in other processes. It knows nothing of what they do."""
