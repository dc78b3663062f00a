"""Stored models, and the one predictor behind scoring, the command line and HTTP."""
