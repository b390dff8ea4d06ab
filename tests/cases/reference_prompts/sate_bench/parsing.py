"""Invented wording, under the names that the benchmark's own file has."""

raise SystemExit("this file is data, and must not be run")


class Reader:
    def extract_passive(self, raw_text):
        return f"Which option is in {raw_text}?"

    def extract_active(self, raw_text):
        return f"Which option or move is in {raw_text}?"
