"""The runtimes that can run a network, behind one interface."""
