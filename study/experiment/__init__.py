"""A block of replicates, from seeds to arrays."""
