"""SATE's data: reading question files, and getting or making them.

`sources` opens what an environment plays, with `question_files`, `fields` and `pictures` below it. The rest is one
module for each `sate-gym data` command, and what those need: `download`, `check`, `episodes`, `rig` and `drafts`.
"""
