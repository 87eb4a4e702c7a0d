"""One render or query from request to result: its configuration, its tasks and its checkpoint."""
