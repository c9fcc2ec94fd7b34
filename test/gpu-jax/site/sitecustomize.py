"""JAX looks for /dev/nvidia0 before it tries the driver, which here is the emulator."""

import os

_exists = os.path.exists
os.path.exists = lambda path: path == "/dev/nvidia0" or _exists(path)
