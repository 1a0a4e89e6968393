from bids_prl.cli import main

raise SystemExit(main())
