"""`python -m snug` is the `snug` command."""

import os
import sys

from snug._installation import find_command

os.execvp(find_command(), ["snug", *sys.argv[1:]])
