"""Readers of the older formats that fleets have stored. Each module is named for its format."""
