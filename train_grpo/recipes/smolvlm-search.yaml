# The pretrained SmolVLM-256M learns when to look, on a CPU. See docs/train.md.
model: HuggingFaceTB/SmolVLM-256M-Instruct
method: multi-turn
data: generated:search/train
train_questions: 1200  # encoding a view costs more than learning from it, so each is used several times
image_size: 256x144
model_image_size: 256  # at 192 and below, the model sees next to nothing
prompt: smolvlm-search.jinja
decoding: choose
choose_by: word  # with letters, it does not learn in this time to pick one view out of several
device: cpu
bf16: auto
activation_checkpointing: false

warm_start: answering
warm_move_rate: 0.75  # above 2/3, even the likeliest action is a move whatever has been seen
warm_steps: 400
warm_batch_size: 6
warm_learning_rate: 5.0e-4

steps: 100
learning_rate: 1.5e-4
warmup_steps: 5
group_size: 16
batch_size: 64
accumulation: 1
rollout_batch: 64
kl_beta: 0
scale_rewards: batch
val_every: 25
val_questions: 150
log_every: 5
compare_questions: 300
