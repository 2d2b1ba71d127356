"""A provider loads a model, and discovers its subnets and their signatures."""
