"""The `roadsight` command. Commands import what they need when they run, so `--help` stays quick."""
