"""The recommender's inputs: an interaction log, and item attributes from a table or a graph."""
