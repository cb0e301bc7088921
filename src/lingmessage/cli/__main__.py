import sys

from lingmessage.cli import main

sys.exit(main())
