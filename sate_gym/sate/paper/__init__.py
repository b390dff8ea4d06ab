"""SATE-Bench as it was published: its authors' wording, their figures, and what keeps a run from comparing."""
