"""What peers, the coordinator and clients must agree on."""
