"""Adapters for scikit-learn, XGBoost, LightGBM, Dask and matplotlib, each an optional extra."""
