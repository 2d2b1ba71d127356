"""A signature as a promise: the sizes that it allows, and the changes that break it."""
