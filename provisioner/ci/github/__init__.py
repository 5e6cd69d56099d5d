"""GitHub Actions: its job queue and webhook, its App's set-up, and its doctor's checks."""
