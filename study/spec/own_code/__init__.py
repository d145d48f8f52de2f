"""Loads a user's own code, hashes it, and packs it for workers."""

from .objects import REFERENCE, CodeFinder, located, pack

__all__ = ["REFERENCE", "CodeFinder", "located", "pack"]
