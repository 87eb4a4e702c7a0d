"""The k-d tree: its nodes, how a subtree is built and laid out, and how rays walk it."""
