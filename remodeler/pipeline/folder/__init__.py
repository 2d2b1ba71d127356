"""An export's folder: its artifacts, their contract and the evidence for them."""
