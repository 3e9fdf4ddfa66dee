"""Builds one plan from a rate manual: a folder with a YAML file, its tables and its exported models."""
