"""`hf:`: a transformers image-text model in this process."""
