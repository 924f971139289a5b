"""TrainJob: a runtime and a few overrides, which become a JobSet."""
