import sys

from lll.cli import main

sys.exit(main())
