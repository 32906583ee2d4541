"""Which runtime a process gets, and what else may use the driver beside it."""
