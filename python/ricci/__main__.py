import sys

from ricci._command import main

if __name__ == "__main__":
    sys.exit(main())
