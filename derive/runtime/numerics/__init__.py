"""Linear algebra, special functions, roots and quadrature. They know no model."""
