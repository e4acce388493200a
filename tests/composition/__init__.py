"""Every feature with every other: the right answer, or a refusal that names both."""
