"""``python -m bmsbridge``."""

import sys

from bmsbridge.cli import main

sys.exit(main())
