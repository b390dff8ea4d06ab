"""The `track:` policies, which say which candidates do an action, and when. Start at `policy`.

`outlined` shows the `judge` every candidate for every query. `ranked` orders them first, with one of the `rankers` or
by `descriptions`, and has the judge go down that order in `confirming`.
"""
