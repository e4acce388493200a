"""Users' tables as typed columns."""
