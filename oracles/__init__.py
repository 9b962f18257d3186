"""Which two ways of running a program must agree, and whether they do."""
