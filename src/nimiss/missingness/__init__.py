"""What is missing, and what predicts it."""
