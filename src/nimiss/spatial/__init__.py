"""Clusters and smoothness."""
