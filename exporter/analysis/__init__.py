"""Questions about a plan and its terms, for shaping and review: bases, values, design matrices and base levels."""
