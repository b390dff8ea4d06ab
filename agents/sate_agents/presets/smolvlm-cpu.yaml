# SmolVLM on a few CPU cores: small pictures, and one forward pass a turn.
image_size: 640x360
model_image_size: 256
image_splitting: false
decoding: choose
