"""What a derivation recognizes in a formula: always by its form, and never by a name."""
