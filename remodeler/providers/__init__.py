"""Discovery: from a model to its subnets and their signatures."""
