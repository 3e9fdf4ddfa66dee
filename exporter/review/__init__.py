"""What a peer reviewer reads: reports, manuals, differences and their impact on a book."""
