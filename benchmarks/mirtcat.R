# Time mirtCAT applying an answer and selecting the next item, by maximum information.
# Usage: Rscript mirtcat.R scores.csv CALIBRATION_ROWS ITEMS_PER_SESSION
suppressMessages(library(mirtCAT))
arguments <- commandArgs(TRUE)
scores <- read.csv(arguments[1], header = FALSE, na.strings = "nan")
training_rows <- seq_len(as.integer(arguments[2]))
item_count <- as.integer(arguments[3])
model <- mirt(scores[training_rows, ], 1, itemtype = "graded", verbose = FALSE)
respondents <- as.matrix(scores[-training_rows, ])

# Return the CPU seconds that a session's steps take, excluding its start.
measure_session <- function(answers) {
  design <- mirtCAT(mo = model, criteria = "MI", start_item = "MI", design_elements = TRUE)
  item <- findNextItem(design)
  start_time <- proc.time()
  for (step in seq_len(item_count)) {
    design <- updateDesign(design, new_item = item, new_response = answers[item])
    item <- findNextItem(design)
  }
  sum((proc.time() - start_time)[c("user.self", "sys.self")])
}
invisible(measure_session(respondents[1, ]))
seconds <- sum(apply(respondents, 1, measure_session))
cat(sprintf('{"seconds_per_step": %f}\n', seconds / (nrow(respondents) * item_count)))
