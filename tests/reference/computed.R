# Writes computed.json. Run it in this folder: Rscript computed.R
suppressMessages({library(clubSandwich); library(mice); library(brglm2); library(nnet)})
study <- function(name) read.csv(file.path("data", paste0(name, ".csv")))
version <- function(package) paste(package, packageVersion(package))
out <- list()

pigs <- subset(study("dietox"), cluster %% 5 == 0 & wave <= 3 + cluster %% 9)
model <- lm(Weight ~ Time + Cu + Start, pigs)
out$hotelling <- list(source = version("clubSandwich"), tests = lapply(list(3:4, 2:4, c(2, 5)), function(terms) {
  test <- Wald_test(model, constrain_zero(terms), vcovCR(model, pigs$cluster, "CR2"), test = "HTZ")
  list(terms = terms - 1, statistic = test$Fstat, df_den = test$df_denom, p_value = test$p_val)
}))

strict <- list(type = "AS_mean", epsilon = 1e-12, maxit = 1000)
patients <- transform(study("respiratory"), outcome = outcome * (1 - active * male))
counts <- transform(study("epil"), y = y * (1 - progabide * V4))
firth <- function(formula, family, data, type = "AS_mean")
  unname(coef(glm(formula, family, data, method = "brglmFit", control = modifyList(strict, list(type = type)))))
out$firth <- list(
  source = version("brglm2"),
  logit = firth(outcome ~ age + active * male, binomial(), patients),
  probit = firth(outcome ~ age + active * male, binomial("probit"), patients, "MPL_Jeffreys"),
  log = firth(y ~ lbase + progabide * V4, poisson(), counts))

koch <- study("koch")
model <- multinom(factor(y) ~ trt + day, koch, reltol = 1e-16, maxit = 1000, trace = FALSE)
out$nominal <- list(source = version("nnet"), params = c(t(coef(model))), se = unname(sqrt(diag(vcov(model)))))
out$ordinal <- list(source = version("MASS"))
for (link in c("probit", "cloglog")) {
  model <- MASS::polr(factor(y) ~ trt + day, koch, method = link, control = list(reltol = 1e-16, maxit = 1000))
  out$ordinal[[link]] <- unname(c(model$zeta, coef(model)))
}

# Five "imputations" by a fixed rule, so that the tests can make the same ones.
children <- study("orthodont")
fits <- as.mira(lapply(1:5, function(m) {
  imputed <- transform(children, distance = distance + 3 * (seq_along(age) %% 3 == 0) * sin(m * seq_along(age)^2))
  list(lm(distance ~ age11 + female + w_obs, imputed), lm(distance ~ age11, imputed))
}))
full <- as.mira(lapply(fits$analyses, `[[`, 1))
null <- as.mira(lapply(fits$analyses, `[[`, 2))
pooled <- pool(full, dfcom = 23)$pooled
joint <- mitml::testModels(full$analyses, null$analyses, method = "D1", df.com = 23)$test
out$pool <- list(
  source = paste(version("mice"), "and", version("mitml")), params = pooled$estimate, se = sqrt(pooled$t),
  df = pooled$df, fmi = pooled$fmi, statistic = joint[1], df_den = joint[3], p_value = joint[4])

writeLines(jsonlite::toJSON(out, auto_unbox = TRUE, digits = 13, pretty = TRUE), "computed.json")
