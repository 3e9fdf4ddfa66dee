"""Compiles a checked plan to a graph of typed operations. It knows nothing of the kernel that runs them."""
