"""What can be wrong with a plan: faults that stop it loading, and in `strict` those that stop it being made."""
