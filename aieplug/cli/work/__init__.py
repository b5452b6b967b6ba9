"""A module for each command, of the same name. Its `main` takes the command's options."""
