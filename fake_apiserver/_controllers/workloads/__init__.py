"""The built-in controllers that make pods: Job and ReplicationController."""
