# Qwen-VL Instruct, InternVL, LLaVA, Gemma and the like, with vllm: or hf:.
temperature: 0
repetition_penalty: 1.05
max_tokens: 1024
