# GPT-5 and the o-series, with openai:. They take no temperature, and their reasoning counts against the limit.
temperature: null
reasoning_effort: low
max_tokens: 16384
image_detail: high
