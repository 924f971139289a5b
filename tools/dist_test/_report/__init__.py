"""The HTML report: one file with no script, which loads nothing."""
