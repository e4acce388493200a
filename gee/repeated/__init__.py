"""Mixed models for repeated measures: a covariance over visits, estimated by REML."""
