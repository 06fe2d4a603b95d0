"""Stubs generated from proto/nearvote/v1 by `make stubs`."""
