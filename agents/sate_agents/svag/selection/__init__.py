"""The `track:` policies, which say which candidates do an action, and when. Start at `ranked`.

It orders all candidates, by `appearance`, `motion` or `descriptions`. If there is a chat model, that is the `judge`,
and goes down the order in `confirming`. `policy` turns the scores into an answer.
"""
