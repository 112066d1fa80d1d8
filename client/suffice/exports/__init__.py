"""A model in forms that score without Suffice: SQL, ONNX and a table of points."""
