# SVAG on a CPU with SmolVLM and DETR: few small frames, and every other frame for the detector.
num_frames: 4
image_size: 256x256
model_image_size: 128
image_splitting: false
max_tokens: 128
max_spans: 2
detector_size: 480
detect_every: 2
detector_threshold: 0.95
