"""Web pages over the run store, the registry and the Ray Jobs API. They keep nothing of their own."""
