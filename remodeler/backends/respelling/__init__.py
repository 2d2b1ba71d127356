"""Replaces, during a trace, the calls that a converter lacks or that would freeze a size."""
