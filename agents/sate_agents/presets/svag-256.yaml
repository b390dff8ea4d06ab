# SVAG: the paper's 256 evenly spaced frames, seen once.
num_frames: 256
max_turns: 1
