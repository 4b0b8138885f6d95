"""What the commands do: from a table to a result folder, and from that to predictions."""
