"""The search for the sizes at which a model runs. Discovery, export and `probe` all use it."""
