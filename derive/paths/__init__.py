"""Paths of penalties, with cross-validation. They work on top of `fit`, for any module."""
