# Run mirtCAT's sessions on a bank of graded items, with EAP on 81 nodes from -4 to 4.
# Usage: Rscript mirtcat_theta.R scores.csv parameters.csv CRITERION ITEMS_PER_SESSION
# Prints the CPU seconds per step, and each session's zero-based items, theta and standard error.
suppressMessages(library(mirtCAT))
arguments <- commandArgs(TRUE)
scores <- as.matrix(read.csv(arguments[1], header = FALSE))
bank <- read.csv(arguments[2])
criterion <- arguments[3]
item_count <- as.integer(arguments[4])
intercepts <- -bank$a * as.matrix(bank[startsWith(names(bank), "cb")])
colnames(intercepts) <- paste0("d", seq_len(ncol(intercepts)))
model <- generate.mirt_object(data.frame(a1 = bank$a, intercepts), itemtype = "graded")

# Return a session as JSON, with the CPU seconds that its steps take, excluding its start.
run_session <- function(answers) {
  design <- mirtCAT(
    mo = model, method = "EAP", criteria = criterion, start_item = criterion,
    design = list(quadpts = 81, theta_range = c(-4, 4), min_SEM = 0), design_elements = TRUE
  )
  items <- findNextItem(design)
  start_time <- proc.time()
  for (step in seq_len(item_count)) {
    design <- updateDesign(design, new_item = items[step], new_response = answers[items[step]])
    items <- c(items, findNextItem(design))
  }
  seconds <- sum((proc.time() - start_time)[c("user.self", "sys.self")])
  json <- sprintf(
    '{"items": [%s], "theta": %.6f, "standard_error": %.6f}',
    toString(head(items, -1) - 1), design$person$thetas, tail(design$person$thetas_SE_history, 1)
  )
  list(seconds = seconds, json = json)
}
invisible(run_session(scores[1, ]))
sessions <- apply(scores, 1, run_session)
seconds <- sum(sapply(sessions, `[[`, "seconds"))
cat(sprintf(
  '{"seconds_per_step": %f, "sessions": [%s]}\n',
  seconds / (nrow(scores) * item_count), toString(sapply(sessions, `[[`, "json"))
))
