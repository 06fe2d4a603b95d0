"""Chooses k, the distance and the kind of model by cross-validation."""
