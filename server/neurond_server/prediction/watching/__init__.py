"""Watching live traffic: counting it, saving the counts, and comparing them with training."""
