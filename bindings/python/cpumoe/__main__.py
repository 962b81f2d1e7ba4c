"""The `cpumoe` command, which starts the compiled tool that came with the package."""

import os
import sys

from ._library import packaged_file


def main() -> None:
    tool = packaged_file("bin/cpumoe")
    os.execv(tool, ["cpumoe", *sys.argv[1:]])


if __name__ == "__main__":
    main()
