"""Estimates and single fits on Matplotlib axes."""
