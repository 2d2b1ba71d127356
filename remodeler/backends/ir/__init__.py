"""The portable IR as a target of the export."""
