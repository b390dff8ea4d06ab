"""Invented wording, under the names that the benchmark's own file has."""

raise SystemExit("this file is data, and must not be run")

GRPO_SYSTEM_PROMPT_ACTIVE = "Walk round {num_views} cameras. End in \\boxed{LETTER}.\n"
GRPO_SYSTEM_PROMPT_ACTIVE_FINAL = "The walk round {num_views} is over."


def build_grpo_active_user_prompt(question, options_text, allowed_str):
    return f"As in \\boxed{{A}}. {question}\n{options_text}\nBox one of {{{allowed_str}}}."


def build_grpo_active_final_turn_prompt(question, options_text, allowed_str):
    return f"Now or never: {question}\n{options_text}\nBox one of {allowed_str}."


class Evaluator:
    def run_episode(self, action, allowed, trial):
        return f"Try {trial}", f"{action} will not do. Box one of {allowed}."
