# SVAG: the paper's 128 evenly spaced frames, seen once.
num_frames: 128
max_turns: 1
