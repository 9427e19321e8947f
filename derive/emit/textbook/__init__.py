"""The textbook style: a short, self-contained file in the names and the order of the derivation."""
