# A tiny model, built from nothing, learns when to look on scenes where no fixed number of views will do.
# Nothing is downloaded.
model: tiny
method: multi-turn
data: generated:search/train
image_size: 64x36
prompt: cpu-search.jinja
decoding: choose
device: cpu
activation_checkpointing: false
lora_rank: 0

tiny_scenes: 1200
warm_move_rate: 0.75  # above 2/3, even the likeliest action is a move whatever has been seen

steps: 100
learning_rate: 1.0e-3
warmup_steps: 10
batch_size: 128
accumulation: 1
rollout_batch: 128
kl_beta: 0
credit: turn
scale_rewards: batch
val_every: 25
val_questions: 150
log_every: 5
compare_questions: 300
