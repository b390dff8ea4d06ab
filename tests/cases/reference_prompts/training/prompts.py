"""Invented wording, under the names that the benchmark's own file has."""

raise SystemExit("this file is data, and must not be run")

GRPO_SYSTEM_PROMPT = "One camera is all you get. Muse in <think></think>, then \\boxed{LETTER}."


def build_prompt(sample, options_text, allowed_letters):
    return f"{sample.get('question', '')}\n{options_text}\nBox one of {allowed_letters}."
