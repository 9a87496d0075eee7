"""Programs built on torch_tileops. Run one with `python -m examples.NAME`."""
