"""Plan a comparison and train its runs."""
