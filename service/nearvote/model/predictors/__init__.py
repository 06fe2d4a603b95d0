"""What turns a point and its neighbours into an estimate."""
