"""The life of a job: submit, observe, wait and clean up."""
