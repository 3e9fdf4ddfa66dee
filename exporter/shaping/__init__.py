"""Operations that take a plan and return a new one, and the classical methods that make one from data."""
