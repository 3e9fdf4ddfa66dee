"""The `rating-export` command: argument handling and printing only."""
