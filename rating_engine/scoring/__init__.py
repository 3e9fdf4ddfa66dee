"""Plans compiled to programs, and the kernel that runs them."""
