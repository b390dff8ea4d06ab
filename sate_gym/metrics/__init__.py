"""The metric core: pure functions on arrays. Rewards and reported figures both come from here."""
