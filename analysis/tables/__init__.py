"""Estimates as rows, with their notes and warnings, in each format."""
