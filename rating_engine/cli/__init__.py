"""The `rating-engine` command: argument handling and printing only."""
