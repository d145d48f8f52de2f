"""Runs a study in rounds, until its errors are small enough and its optima lie inside its grids."""
