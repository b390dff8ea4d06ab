"""Chat model back ends. Each is imported only when a policy names it, since each needs an extra."""
