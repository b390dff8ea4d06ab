# SmolVLM-500M learns when to look from annotated photos, on a CPU. Its answers stay its own. See docs/train.md.
#   sate-gym train --recipe smolvlm-photos --data PHOTOS --out runs/photos
model: HuggingFaceTB/SmolVLM-500M-Instruct
data: photos
extra_data: generated:search/train@0.6  # its arrows teach which way to turn
frozen_answerer: true
device: cpu
bf16: auto
activation_checkpointing: false

warm_start: judging
warm_steps: 200
warm_batch_size: 2
warm_learning_rate: 3.0e-4

steps: 8
learning_rate: 2.0e-5
warmup_steps: 0
credit: turn
group_size: 16
batch_size: 48
accumulation: 1
rollout_batch: 48
kl_beta: 0
val_every: 8
val_questions: 24
