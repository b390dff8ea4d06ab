# smolvlm-photos for Qwen2.5-VL-3B on a GPU.
#   sate-gym train --recipe photos --data COCO --out runs/photos
base: multi-turn
data: photos
extra_data: generated:search/train@0.6  # its arrows teach which way to turn
frozen_answerer: true
max_tokens: null

warm_start: judging
warm_steps: 300
warm_batch_size: 1
warm_learning_rate: 2.0e-4

learning_rate: 2.0e-5
credit: turn
group_size: 16
batch_size: 16
accumulation: 8
