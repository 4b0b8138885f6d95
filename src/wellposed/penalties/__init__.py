"""Penalties: the second term of `loss + alpha * penalty(coef)`."""

from wellposed.penalties.elastic_net import L1, L1L2, L2

__all__ = ["L1", "L1L2", "L2"]
