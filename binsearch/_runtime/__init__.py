"""What every layer needs of the process: threads, settings, progress and messages."""
