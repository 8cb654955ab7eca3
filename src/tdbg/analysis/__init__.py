"""What a recording means: values by replay, the origin of harm, and its explanation."""
