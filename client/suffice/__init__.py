"""Train one classifier across organisations without sharing rows or matching people."""
