"""The methods for losses with kinks and cusps."""
