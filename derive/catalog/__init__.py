"""The built-in specs, in the users' own format."""
