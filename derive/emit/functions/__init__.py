"""The functions of a model that read like its derivation, from `prediction` to `train`, in NumPy."""
