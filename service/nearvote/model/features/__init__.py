"""From raw cells to points: a class for each kind of feature, the schema that orders them, and the encoder."""
