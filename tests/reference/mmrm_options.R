# Writes mmrm_options.json: the options of R's mmrm that mmrm.json lacks, and emmeans' LS-means.
# Run it in this folder.
library(mmrm)
library(emmeans)

d <- read.csv("../../datasets/antidepressant.csv")
d$treat <- factor(d$treat, c("placebo", "drug"))
d$visit <- factor(d$week)
d$id <- factor(d$subject)
d$w <- 1 + (d$subject + d$week) %% 3

one <- function(covariance, options, weighted = FALSE) {
  formula <- as.formula(paste("change ~ (treat + baseline) * visit +", covariance))
  fit <- function(...) {
    mmrm(formula, d, weights = if (weighted) d$w, method = "Kenward-Roger",
         vcov = "Kenward-Roger-Linear", ...)
  }
  # The default optimiser stops after about four digits.
  rough <- fit()
  theta <- rough$theta_est
  for (step in 1:5) theta <- theta - solve(rough$tmb_object$he(theta), c(rough$tmb_object$gr(theta)))
  polished <- fit(start = theta, optimizer = "BFGS")
  means <- emmeans(polished, ~ treat | visit, data = d)
  columns <- function(grid) unname(as.list(as.data.frame(grid)[, 3:5]))
  interaction <- diag(12)[grep("treatdrug:", names(coef(polished))), ]
  list(
    source = paste("mmrm", packageVersion("mmrm"), "and emmeans", packageVersion("emmeans")),
    covariance = covariance, options = options, aic = AIC(polished), bic = BIC(polished),
    means = columns(means), differences = columns(pairs(means, reverse = TRUE)),
    interaction = df_md(polished, interaction)
  )
}

cases <- list(
  one("us(visit | id)", list(corr = "unstructured")),
  one("us(visit | treat / id)", list(by = "treat")),
  one("us(visit | id)", list(weights = "w", weight_kind = "precision"), weighted = TRUE),
  one("toeph(visit | id)", list(corr = "toeplitz")),
  one("ar1h(visit | treat / id)", list(corr = "ar1", by = "treat")),
  one("toep(visit | id)", list(corr = "toeplitz", equal_variances = TRUE)),
  one("cs(visit | id)", list(corr = "exchangeable", equal_variances = TRUE)),
  one("sp_exp(week | id)", list(corr = "car1", equal_variances = TRUE))
)
jsonlite::write_json(cases, "mmrm_options.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
