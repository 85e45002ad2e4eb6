"""The back ends, which turn a program into code. They never import each other."""
