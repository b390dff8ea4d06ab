"""The training pass: how likely the model finds the replies of whole episodes."""
