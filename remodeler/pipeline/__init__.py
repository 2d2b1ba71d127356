"""The jobs that need a model or an artifact: export, verify, probe and `check --model`."""
