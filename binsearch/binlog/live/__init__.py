"""Where a log comes from, and how it is followed as it grows."""
