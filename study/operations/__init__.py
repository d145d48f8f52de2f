"""What a user does with a study or a store: check, run, status, verify and replay."""
