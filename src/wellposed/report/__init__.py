"""The HTML report, drawn from a result folder alone."""
