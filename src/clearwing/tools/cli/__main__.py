"""The `clearwing` command, as `python -m clearwing.tools.cli`."""

from clearwing.tools.cli import main

raise SystemExit(main())
