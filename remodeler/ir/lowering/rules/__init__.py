"""The lowering rules, a file for each family. The registry imports them all."""
