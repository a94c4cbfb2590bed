"""The cases of sweep.py. A case takes a `Draw`, and returns the call to time."""
