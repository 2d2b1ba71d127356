"""The models, cases and peers that both the tests and the benchmarks run."""
