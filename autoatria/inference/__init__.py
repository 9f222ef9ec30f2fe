"""The stored model, the cascade and its clean-up."""
