"""`python -m dist_test` is the `dist-test` command."""

from dist_test._cli import main

if __name__ == "__main__":
    main.run()
