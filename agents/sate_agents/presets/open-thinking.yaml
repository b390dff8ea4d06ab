# Open models that always reason first, such as Qwen3-VL Thinking, with vllm: or hf:.
temperature: 0
repetition_penalty: 1.05
max_tokens: 16384
timeout: 1800
