# Gemini 2.5 and later, with gemini:. Thinking counts against the limit, and is billed as output.
temperature: 0
reasoning_effort: low
max_tokens: 16384
