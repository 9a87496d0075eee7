"""The public functions, a module per op family. docs/reference.md has the rules that they share."""
