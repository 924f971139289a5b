"""Cases about the Job and ReplicationController controllers."""
