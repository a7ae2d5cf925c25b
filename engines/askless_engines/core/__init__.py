"""Array types, errors, progress reporting and parallel execution."""
