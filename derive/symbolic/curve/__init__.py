"""What can be told of a curve from its formula alone."""
