import sys

from lit_mia.cli import main

sys.exit(main())
