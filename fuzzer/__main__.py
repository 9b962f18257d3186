import os
import sys

# Before NumPy is imported: each worker has one core, and is forked from a process without threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

if __name__ == "__main__":
    try:
        from fuzzer.cli import main

        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
