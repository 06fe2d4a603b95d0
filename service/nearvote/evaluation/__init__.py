"""How good a model's answers are: the scores, their intervals, and scores by subgroup."""
