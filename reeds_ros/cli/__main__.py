import sys

from reeds_ros.cli import main

sys.exit(main())
