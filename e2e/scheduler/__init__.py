"""The fake scheduler beside the real one."""
