# SVAG: the paper's 32 evenly spaced frames, seen once.
num_frames: 32
max_turns: 1
