# The code in a formula. `scope` is where its constants are looked up.

`%or%` <- function(value, otherwise) if (is.null(value)) otherwise else value
attempt <- function(value) tryCatch(value, error = function(e) NULL)
refuse <- function(...) stop(errorCondition(paste0(...), class = "refusal"))

text_of <- function(code) paste(trimws(deparse(code, width.cutoff = 500L)), collapse = " ")
unquoted <- function(names) gsub("`", "", names, fixed = TRUE)

# The functions whose arguments are read by name.
signatures <- list(
  cut = cut.default, factor = factor, ordered = factor, bs = bs, ns = ns, poly = poly, scale = scale,
  ifelse = ifelse, log = function(x, base) NULL, round = function(x, digits) NULL
)

function_name <- function(call) unquoted(sub("^(base|stats|splines)::", "", text_of(call[[1L]])))
with_names <- function(call) {
  signature <- signatures[[function_name(call)]]
  if (is.null(signature)) call else match.call(signature, call)
}
with_x <- function(call, x) {
  call <- with_names(call)
  call$x <- x
  eval(call, scope)
}

# Every call in some code, outermost first.
calls_in <- function(code) {
  if (!is.call(code)) return(list())
  c(list(code), unlist(lapply(Filter(is.call, as.list(code)[-1L]), calls_in)))
}

# The code with `edit` applied to each call, innermost first.
rewritten <- function(code, edit) {
  if (!is.call(code)) return(code)
  for (i in seq_along(code)[-1L]) if (is.call(code[[i]])) code[[i]] <- rewritten(code[[i]], edit)
  edit(code)
}

# The frame and the column of train$age, train[["age"]] or train[, "age"].
picked <- function(call) {
  last <- length(call)
  if (last < 3L || !is.name(call[[2L]])) return(NULL)
  is_named <- is.character(call[[last]]) && length(call[[last]]) == 1L
  is_column <- switch(function_name(call),
    "$" = TRUE,
    "[[" = is_named,
    "[" = is_named && last == 4L && !nzchar(text_of(call[[3L]])),
    FALSE
  )
  if (is_column) c(frame = as.character(call[[2L]]), column = as.character(call[[last]]))
}

without_frames <- function(code) {
  rewritten(code, function(call) if (is.null(pick <- picked(call))) call else as.name(pick[["column"]]))
}

# The code that predicts each variable of some terms, by its name in the model frame.
variables_of <- function(terms) {
  written <- as.list(attr(terms, "variables"))[-1L]
  name_of <- function(code) paste(deparse(code, width.cutoff = 500L, backtick = is.call(code)), collapse = " ")
  setNames(as.list(attr(terms, "predvars") %or% attr(terms, "variables"))[-1L], vapply(written, name_of, ""))
}

# Code as data: a column, a constant (any part that reads no column), or a call.
tree <- function(code, columns) {
  code <- without_frames(code)
  text <- if (is.language(code)) text_of(code) else text_of(head(code, 5L))
  if (is.name(code) && as.character(code) %in% columns) return(list(text = text, column = as.character(code)))
  if (!any(all.vars(code) %in% columns)) {
    value <- attempt(eval(code, scope))
    return(list(text = text, constant = if (is.atomic(value)) as.vector(value)))
  }
  name <- function_name(code)
  given <- as.list(with_names(code))[-1L]
  given <- given[nzchar(vapply(given, text_of, ""))]  # as in train[rows, ]
  node <- list(text = text, call = name, keywords = names(given), arguments = unname(lapply(given, tree, columns)))
  if (name == "cut") node$labels <- attempt(levels(with_x(code, numeric())))
  node
}
