"""Learns each part of a model from training rows, and from no others."""
