"""Self-contained pages: no script, no inline style, and nothing loaded from elsewhere."""
