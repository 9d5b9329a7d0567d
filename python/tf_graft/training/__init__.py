"""Trains a compiled model on one device, on several, or on several workers."""

from tf_graft.training.loop import fit

__all__ = ["fit"]
