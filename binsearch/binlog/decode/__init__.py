"""The bytes of events, and the values that they give."""
