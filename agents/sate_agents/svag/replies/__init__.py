"""From a model's text to tracks. Start at `reader`.

`loose_json` finds lists and mappings, `layouts` finds the objects in those, `times` turns moments into frames, and
`boxes` turns keyframes into tracks. `true_replies` goes the other way.
"""
