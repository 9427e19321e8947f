"""Text to frozen specs: the formula parser, the function table and the TOML reader."""
