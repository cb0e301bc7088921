import sys

from lingloom.cli import main

sys.exit(main())
