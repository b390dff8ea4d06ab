# The single-turn recipe of the SATE-Bench paper, which ran it on 4 GPUs with vllm: true.
model: Qwen/Qwen2.5-VL-3B-Instruct
method: single-turn
data: SATE-Bench
image_size: 640x360
prompt: paper  # the authors', from beside the data; on generated scenes, our think
paper_variant: grpo
max_tokens: 2048
train_parts: language,vision  # the paper's layer names also match the MLPs of Qwen2.5-VL's vision encoder
lora_layers: q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj
lora_rank: 16
lora_alpha: 16
lora_dropout: 0.1
learning_rate: 1.0e-5
steps: 300
warmup_steps: 30
batch_size: 2
accumulation: 64  # the paper's 16 on each of 4 GPUs, so 128 replies in a step
group_size: 8
temperature: 1.0
kl_beta: 0.005
scale_rewards: group  # as in plain GRPO
accuracy_weight: 1.0
format_weight: 0.5
action_weight: 0.2
action_reward_on: all  # or active. Which of the two the paper used is not known to us.
val_every: 30
patience: 3
vllm: false
vllm_memory: 0.4
