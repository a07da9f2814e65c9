"""Comparisons of topologies on one task."""
