"""`python -m evenveil`."""

from evenveil.cli import main

raise SystemExit(main())
