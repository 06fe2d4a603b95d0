"""From a table to a tested model, and from a table to its predictions."""
