"""The rewrite rules that keep a formula accurate in floating point."""
