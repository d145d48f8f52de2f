"""One algorithm a file. `routing.py` picks among them."""
