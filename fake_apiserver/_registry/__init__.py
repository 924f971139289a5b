"""The one read and write path that every kind goes through."""
