"""Training the digit network."""
