"""The `dist-test` command: one module per subcommand, listed in `main`."""
