"""The parts that the modules of several kinds of model are put together from."""
