"""What the tests share: shapes, scenes, oracles, and ways to run the command."""
