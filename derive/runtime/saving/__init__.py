"""The saved formats, written out key by key, and the one reader and writer that they share."""
