"""Means over X of whole paths of fits: exact in one dimension, and on test points otherwise."""
