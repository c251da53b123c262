import sys

from cp_benchmark.cli import main

if __name__ == "__main__":
    sys.exit(main())
