"""What each built-in kind adds to the write path."""
