"""How a formula looks, in LaTeX and in text. It knows no model."""
