# SVAG on a CPU with SmolVLM: few small pictures.
num_frames: 4
image_size: 256x256
model_image_size: 128
image_splitting: false
max_tokens: 128
