"""Removable singularities: the places where a typed formula is 0/0, or 0 times infinity, and has a limit."""
