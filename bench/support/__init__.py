"""What the suites share: running Kerntune, timing, errors of accuracy, and tables."""
