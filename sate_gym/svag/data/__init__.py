"""Read, check and convert SVAG's annotations and videos."""
