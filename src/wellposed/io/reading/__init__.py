"""The parts of `read_table`: formats give a `Grid`, and the rest decides what it means."""
