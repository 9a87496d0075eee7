"""Times the ops beside their peers: the other ways to do the same work in PyTorch.

Run `python -m benchmarks --help`. docs/benchmarks.md explains the output.
"""
