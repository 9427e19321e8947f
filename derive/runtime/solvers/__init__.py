"""The methods that minimize an objective."""
