# Time a fit by mirt, with its defaults, in CPU seconds. Usage: Rscript mirt.R scores.csv ITEMTYPE
suppressMessages(library(mirt))
scores <- read.csv(commandArgs(TRUE)[1], header = FALSE, na.strings = "nan")
fit_model <- function(rows) mirt(rows, 1, itemtype = commandArgs(TRUE)[2], verbose = FALSE)
invisible(fit_model(scores[1:1000, 1:4]))  # warm-up, for the packages that mirt loads lazily
seconds <- sum(system.time(model <- fit_model(scores))[c("user.self", "sys.self")])
cat(sprintf('{"seconds": %f, "log_likelihood": %f}\n', seconds, logLik(model)))
