"""The plan: its schema, its checks and its files."""
