"""The parts of the Try page."""
