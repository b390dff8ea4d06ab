"""What comes of a SATE run: its log and figures, `predictions.csv`, its report, and runs that people played."""
