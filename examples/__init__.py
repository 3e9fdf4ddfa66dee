"""Worked examples: a made-up motor book, a rate manual priced from it, and the demo."""
