"""How a sample becomes a path of fits."""
