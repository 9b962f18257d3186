"""What a program is, what it means in NumPy, and how one is drawn. Internal: no stable API."""
