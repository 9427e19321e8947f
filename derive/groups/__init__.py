"""`derive.fit_groups`: one model, fitted to the rows of each label apart."""
