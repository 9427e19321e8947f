"""Users' data, checked, and read in blocks of rows."""
