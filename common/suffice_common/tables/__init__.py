"""The one reader of tables, for peers and for prediction."""
