"""Training on SVAG: its rules, and demonstrations that are made from true tracks."""
