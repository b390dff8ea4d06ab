# multi-turn for Qwen3-VL. Its Instruct models do not write <think> when asked, but they do write <thinking>.
# A Thinking model opens its own thought: add --set think_tag=think --set max_tokens=4096
base: multi-turn
model: Qwen/Qwen3-VL-8B-Instruct
think_tag: thinking
