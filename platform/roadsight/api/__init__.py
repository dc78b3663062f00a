"""roadsight's verbs. Each checks its input before it loads torch or Ray, so that a mistake is named at once."""
