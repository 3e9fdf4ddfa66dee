"""Whole books: Arrow columns in, a frame of results out."""
