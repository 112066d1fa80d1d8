"""Times Suffice beside its rivals. See docs/speed.md."""
