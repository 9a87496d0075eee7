"""Makes unchanged programs faster: `enable`, `report`, and the command `run`."""
