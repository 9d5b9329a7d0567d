"""What serving a model takes, whichever runtime computes it."""
