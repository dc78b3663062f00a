"""The HTTP interface, and what a replica does behind it. `cluster.serving` joins the two with Ray Serve."""
