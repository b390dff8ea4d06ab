# GPT-4o and GPT-4.1, with openai:. They do not reason before replying, so a short limit is safe.
temperature: 0
max_tokens: 1024
image_detail: high
