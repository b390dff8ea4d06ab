# The paper's sampling and reply rule, for use with another wording or a checkpoint of ours. The authors' prompts imply it.
paper_variant: plain
parser: official
decoding: generate
image_splitting: processor
model_image_size: null
paper_defaults: true
