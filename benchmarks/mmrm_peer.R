# Rscript mmrm_peer.R data.csv method: the least CPU time of a fit with its df, then each coefficient's
# estimate, standard error and df.
suppressMessages(library(mmrm))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
data$visit <- factor(data$visit)
data$id <- factor(data$id)
linear <- if (arguments[2] == "Kenward-Roger") "Kenward-Roger-Linear"
times <- c()
while (length(times) < 2 || sum(times) < 3) {
  times <- c(times, sum(system.time({
    fit <- mmrm(y ~ baseline + arm * visit + us(visit | id), data, method = arguments[2], vcov = linear)
    table <- summary(fit)$coefficients
  })[c("user.self", "sys.self")]))
}
cat(sprintf("%.12g", c(min(times), table[, 1:3])))
