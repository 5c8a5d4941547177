"""Kerntune's benchmarks: `./dev bench [SUITE] [options]`."""
