"""The waiter against the real API server and controller manager."""
