"""A run's figures by step, layer and rank, from summaries alone."""
