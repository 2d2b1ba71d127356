"""The program in a Core ML package, run on arrays as the reference of MIL describes its ops."""
