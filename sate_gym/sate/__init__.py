"""SATE: questions about a scene that is seen from a ring of cameras.

`records` has the actions and questions, `data` reads and makes them, and `env` plays them. `replies` reads a model's
reply as an action. `results` turns a run's log into figures, which `bundle` packs and `leaderboard` ranks.
"""
