"""Where a territory's areas lie, and which are next to each other, from a user's coordinates or list of neighbours."""
