"""Calls that a converter lacks, or that freeze a size, made in other words as they are traced."""
