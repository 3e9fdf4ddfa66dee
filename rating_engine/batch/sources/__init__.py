"""One module for each format in which a book can arrive."""
