# The paper's variant for checkpoints tuned with GRPO: reason, box a letter, and answer on the last turn.
prompt: think
last_turn: true
max_tokens: 2048
