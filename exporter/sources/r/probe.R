# Answers questions about one fit saved with saveRDS. The Python beside it makes the plan.
# Each line on standard input says that a request is waiting in the folder; a line back says that its answer is.

suppressPackageStartupMessages(library(splines))

# A formula looks its names up in the workspace, so none of ours may be there.
local({
  arguments <- commandArgs(trailingOnly = TRUE)
  for (part in c("wire", "code", "models", "columns", "breaks", "smooths", "questions")) {
    sys.source(file.path(arguments[1L], paste0(part, ".R")), environment())
  }

  in_file <- function(name, mode, action) {
    connection <- file(file.path(arguments[2L], name), mode)
    on.exit(close(connection))
    action(connection)
  }

  requests <- file("stdin", "r")
  while (length(readLines(requests, 1L))) {
    request <- in_file("request", "rb", take)
    answer <- tryCatch(
      list(value = suppressWarnings(do.call(questions[[request$question]], request$arguments))),
      refusal = function(e) list(refusal = conditionMessage(e)),
      error = function(e) list(error = conditionMessage(e))
    )
    in_file("answer", "wb", function(connection) put(answer, connection))
    cat("\nanswered\n")
    flush(stdout())
  }
})
