"""Checks for what a sound plan's author cannot have meant. They stop a plan being made, but never being loaded."""
