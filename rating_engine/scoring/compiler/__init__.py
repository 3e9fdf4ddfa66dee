"""Lowers a checked plan to a graph of kernel operations, and assembles that into a program."""
