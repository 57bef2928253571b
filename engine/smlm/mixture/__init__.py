"""Clusters with no settings: Gaussian clusters of blinking molecules on an uneven background."""
