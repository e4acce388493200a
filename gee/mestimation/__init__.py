"""Users' own equations and likelihoods, and Huber's regression."""
