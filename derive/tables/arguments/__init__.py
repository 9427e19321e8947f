"""From the columns of a table to the arguments of a module's `fit`."""
