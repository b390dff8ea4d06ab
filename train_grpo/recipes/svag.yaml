# GRPO on whole episodes of SVAG-Grounding-v0, for its strict reward. Sized for one 80 GB GPU.
base: multi-turn
env: SVAG-Grounding-v0
data: generated:normal/train
image_size: 448x252
num_frames: 16
max_turns: 4
prompt: letter  # no reasoning before the answer
max_tokens: 1024
batch_size: 1
accumulation: 32
rollout_batch: 16
val_questions: 100
