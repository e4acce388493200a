# Time one R fit: Rscript peer.R data.csv package formula family correlation
# It prints a line once it has the data, then the best time in seconds, then the coefficients, then their robust standard errors.
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
package <- arguments[2]
formula <- as.formula(arguments[3])
family <- arguments[4]
corr <- arguments[5]
suppressMessages(library(package, character.only = TRUE))

with_geepack <- function() {
  if (family == "ordinal") {
    data$grade <- ordered(data$grade)
    return(summary(ordgee(formula, id = id, data = data, corstr = corr))$mean[, 1:2])
  }
  waves <- if (any(diff(data$t) > 1)) data$t # Only needed for skipped visits.
  environment(formula) <- environment()
  model <- geeglm(formula, family, data, id = id, waves = waves, corstr = corr)
  cbind(coef(model), sqrt(diag(vcov(model))))
}

with_gee <- function() {
  structure <- switch(corr, ar1 = "AR-M", toeplitz = "stat_M_dep", corr)
  lags <- if (corr == "toeplitz") 2 else 1
  suppressMessages(capture.output(
    model <- gee(formula, id, data, family = family, corstr = structure, Mv = lags, tol = 1e-6)
  ))
  cbind(coef(model), sqrt(diag(model$robust.variance)))
}

fit <- if (package == "geepack") with_geepack else with_gee
cat("ready\n")
flush(stdout())
times <- c()
while (sum(times) < 2 && length(times) < 200) {
  started <- Sys.time()
  table <- fit()
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
cat(format(c(min(times), table[, 1], table[, 2]), digits = 12), "\n")
