"""The objective of a fit: the loss of a row, each variable's predictor, and the penalty."""
