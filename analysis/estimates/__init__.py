"""Numbers with their standard errors, from one group of a store."""
