"""Solvers for the linear machine with a penalty on each coefficient."""
