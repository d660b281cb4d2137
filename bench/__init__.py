"""Measures Sayso beside its peers. Run `make bench`, or `make bench ARGS=--help`."""
