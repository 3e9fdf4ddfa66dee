"""Books of policies: files in, files out, and Spark."""
