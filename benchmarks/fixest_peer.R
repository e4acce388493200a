# Time fixest on request: Rscript fixest_peer.R data.bin rows columns...
# Each line of input is "formula;cluster". It answers with CPU seconds, the coefficients and their standard errors.
arguments <- commandArgs(TRUE)
suppressMessages(library(fixest))
setFixest_nthreads(1)
rows <- as.integer(arguments[2])
columns <- arguments[-(1:2)]
data <- as.data.frame(matrix(readBin(arguments[1], "double", rows * length(columns)), rows))
names(data) <- columns
for (name in c("id", "site", "year")) data[[name]] <- as.integer(data[[name]])

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  parts <- strsplit(line, ";")[[1]]
  plain <- ssc(K.adj = FALSE, G.adj = FALSE)
  times <- system.time(
    table <- coeftable(fepois(as.formula(parts[1]), data, cluster = parts[2], ssc = plain, notes = FALSE))
  )
  cat(format(c(times[[1]] + times[[2]], table[, 1], table[, 2]), digits = 12), "\n")
  flush(stdout())
}
