"""Drills on real processes: `make faults` and `make rehearse`. docs/deploy.md describes them."""
