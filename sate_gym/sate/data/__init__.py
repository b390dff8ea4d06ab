"""Get data in: download it, check it, and build rings from recordings."""
