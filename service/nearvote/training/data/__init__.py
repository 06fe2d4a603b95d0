"""From a table to the training set, its folds and the test rows."""
