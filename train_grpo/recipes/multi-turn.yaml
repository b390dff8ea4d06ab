# GRPO on whole episodes of SATE-Active-v0, for the environment's own reward. Sized for one 80 GB GPU.
# For one-letter actions, add: --set prompt=letter --set decoding=choose
model: Qwen/Qwen2.5-VL-3B-Instruct
method: multi-turn
data: generated:lifelike/train  # unlike that of `normal`, its wording does not tell when to move
image_size: 640x360
prompt: think
max_tokens: 512
