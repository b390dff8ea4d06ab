# The paper's set-up. The prompt's wording is still ours unless --prompt supplies another.
parser: official
decoding: generate
temperature: 0
repetition_penalty: 1.05  # for hf: and vllm: only
image_splitting: processor
model_image_size: null
