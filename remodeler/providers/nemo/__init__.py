"""The provider for NeMo's speech models."""
