"""From an owner's table to a snapshot that the engine can read quickly."""
