# The paper's set-up for checkpoints tuned with GRPO. Where the authors' prompts are not due, the wording is our think.
paper_variant: grpo
parser: official-grpo
last_turn: true
decoding: generate
max_tokens: 4096
image_size: 1280x720
image_splitting: processor
model_image_size: null
paper_defaults: true
