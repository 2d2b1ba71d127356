"""The appliers turn a registry into a plan, and apply it to signatures, arrays and models."""
