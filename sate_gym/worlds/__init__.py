"""Generated rooms, seen from a ring of cameras, with questions whose evidence is known.

`source.open_generated` and `clips.open_generated_clips` are the way in. Lengths are metres and angles degrees;
z points up, and headings run anticlockwise from +x as seen from above.
"""
