"""glTF 2.0, as text or binary."""
