"""`python -m fake_apiserver._operator --kubeconfig FILE`."""

import sys

from fake_apiserver._operator import standalone

if __name__ == "__main__":
    sys.exit(standalone.main(sys.argv[1:]))
