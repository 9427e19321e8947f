"""Models of unordered classes: a score for each, and the softmax."""
