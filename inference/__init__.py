"""Gibbs blocks, kernels, summaries, diagnostics, measures and comparisons."""
