"""Training the plate finder and the plate reader."""
