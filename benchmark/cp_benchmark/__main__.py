import os
import sys

if __name__ == "__main__":
    # python -m puts the working folder first, where a user's random.py would hide Python's.
    sys.path.sort(key=lambda folder: folder == os.getcwd())
    from cp_benchmark.cli import main

    sys.exit(main())
