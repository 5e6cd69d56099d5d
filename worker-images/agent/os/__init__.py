"""One `Machine` for each OS. Each is also the entry point there: `python -m agent.os.linux`."""
