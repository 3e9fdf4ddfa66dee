"""What every source shares: recover terms from a library's own basis, then prove the plan against its `predict`."""
