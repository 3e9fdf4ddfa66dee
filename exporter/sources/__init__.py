"""One module per fitting library or file format."""
