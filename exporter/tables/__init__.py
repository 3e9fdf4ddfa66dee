"""Reads rate tables as people type them, in CSV files and Excel sheets."""
