"""Random sequences of writes, sent to the real server and the fake alike."""
