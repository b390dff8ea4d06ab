"""The `sate-gym` command. Each subcommand is thin, and imports what it needs only when it runs."""
