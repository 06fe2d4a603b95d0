"""Other kinds of model. scikit-learn fits them, and what is kept is a `Network` of plain arrays."""
