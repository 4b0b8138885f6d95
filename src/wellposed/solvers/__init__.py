"""Solvers. They see X through a view, and certify each answer with a duality gap."""
