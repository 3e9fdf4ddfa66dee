"""Splits the difference between two premiums among the inputs that differ."""
