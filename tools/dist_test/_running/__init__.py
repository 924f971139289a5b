"""One run of a job, from submitting it to cleaning up, for every command that runs jobs."""
