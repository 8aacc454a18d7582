"""``python -m discframe``."""

from discframe.cli import main

if __name__ == "__main__":
    main()
