"""`make test-gpu`. Each check yields rows: what was compared, the result, and whether it passed."""
