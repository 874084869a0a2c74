"""Plots of results, as matplotlib figures."""
