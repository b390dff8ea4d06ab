"""Policies for `SVAG-Grounding-v0`. `policies` names them all.

There are two ways to ground an action. In `direct`, a chat model gives boxes and windows itself. Otherwise `tracking`
proposes candidates, and `selection` says which of them act, from a `ranking` of them all. Both ways speak
to a model through `prompts` and `replies`. `ground` and `tuning` are behind the commands `ground` and `tune`.
"""
