"""The formula language: parsing it, checking its names and types, and what reads what."""
