"""Running a model to find the sizes that it really takes."""
