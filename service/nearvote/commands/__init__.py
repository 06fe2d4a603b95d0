"""What the command line and the Python calls both run. Nothing here prints."""
