"""A reader's pass through the results of `assess`. It loads no model."""
