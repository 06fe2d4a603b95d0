"""`--tune learned`: learns the space in which rows with like targets are near."""
