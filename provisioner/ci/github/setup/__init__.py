"""`fleet github setup`: a GitHub App for the fleet, with its secrets stored and its webhook set."""
