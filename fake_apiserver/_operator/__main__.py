"""`python -m fake_apiserver._operator --kubeconfig FILE`."""

import sys

from fake_apiserver._operator import loading

if __name__ == "__main__":
    loading.import_informer()
    from fake_apiserver._operator import standalone

    sys.exit(standalone.main(sys.argv[1:]))
