"""Other kinds of model. scikit-learn fits them, and what is kept is a `DenseLayers` of plain arrays."""
