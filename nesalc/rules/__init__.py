"""Rules on a layer's activations: inferred from data, then proved, monitored or used as lemmas."""
