# Record the values of R's mirt that tests compare with, as mirt_values.json.
# Usage: Rscript record_mirt_values.R "$ASKLESS_REFERENCE_DATA" > mirt_values.json
suppressMessages(library(mirt))
read_reference <- function(name) read.csv(file.path(commandArgs(TRUE)[1], name))

# The errors that coef() prints for partial credit steps disagree with mirt's own covariance
# matrix, so apply the delta method to that matrix: b_k = (d_(k-1) - d_k) / a.
compute_step_errors <- function(model, index) {
  values <- coef(model, IRTpars = TRUE, simplify = TRUE)$items[index, ]
  count <- length(values)
  block <- (index - 1) * count + seq_len(count)
  jacobian <- -diag(count)
  jacobian[cbind(3:count, 2:(count - 1))] <- 1
  jacobian[, 1] <- c(values[1], -values[-1])
  jacobian <- jacobian / values[1]
  sqrt(diag(jacobian %*% vcov(model)[block, block] %*% t(jacobian)))
}

record_fit <- function(scores, itemtype) {
  model <- mirt(scores, 1, itemtype = itemtype, SE = TRUE, TOL = 1e-5, verbose = FALSE,
                technical = list(NCYCLES = 5000))
  items <- head(coef(model, IRTpars = TRUE, printSE = TRUE), -1)
  fit <- itemfit(model, "S_X2")
  theta <- fscores(model, "EAP")
  q3 <- residuals(model, type = "Q3", Theta = theta, verbose = FALSE)
  sums <- fscores(model, "EAPsum", full.scores = FALSE, verbose = FALSE, theta_lim = c(-4, 4), quadpts = 81)
  list(
    log_likelihood = logLik(model),
    parameters = unname(lapply(items, function(item) unname(item[1, ]))),
    standard_errors = lapply(seq_along(items), function(index) {
      if (itemtype == "gpcm") compute_step_errors(model, index) else unname(items[[index]][2, ])
    }),
    information = testinfo(model, matrix(-2:2)),
    sum_theta = sums[[2]], sum_standard_error = sums[[3]],
    s_x2 = fit$S_X2, s_x2_df = fit$df.S_X2,
    q3 = q3[lower.tri(q3)]
  )
}

anxiety <- read_reference("irt/anxiety29_groups.csv")[, paste0("R", 1:12)]
tmas <- na.omit(read_reference("banks/tmas50.csv"))[1:1000, 1:10]
values <- list(
  version = as.character(packageVersion("mirt")),
  anxiety12_graded = record_fit(anxiety, "graded"),
  anxiety12_partial_credit = record_fit(anxiety, "gpcm"),
  tmas10_graded = record_fit(tmas, "2PL")
)
cat(jsonlite::toJSON(values, auto_unbox = TRUE, digits = 4, pretty = TRUE), "\n", sep = "")
