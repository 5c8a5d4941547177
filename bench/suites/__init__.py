"""One module for each suite of `./dev bench`; `__main__.py` above lists them."""
