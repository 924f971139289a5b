"""What stands behind the fixtures of `dist_test.pytest_plugin`, imported only once one is used."""
