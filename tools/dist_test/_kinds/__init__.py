"""What the client knows about each kind of job."""
