# What Python may ask, in the order in which it does.

fit <- NULL
model <- NULL
scope <- globalenv()
picks <- list()

load_fit <- function(path) {
  fit <<- readRDS(path)
  NULL
}

open_fit <- function(constants, lambda) {
  list2env(as.list(constants), globalenv())
  # Without a formula, caret adds nothing to its final model.
  if (inherits(fit, "train") && is.null(fit$call) && is.null(fit$terms)) fit <<- fit$finalModel
  model <<- as_model(fit, lambda)
  scope <<- new.env(parent = environment(model$all_terms) %or% globalenv())
  calls <- unlist(lapply(codes_read(), calls_in))
  picks <<- unique(Filter(length, lapply(calls, picked)))
  for (pick in picks) {
    value <- get0(pick[["frame"]], scope, mode = "list")[[pick[["column"]]]]
    if (!is.null(value)) assign(pick[["column"]], value, scope)
  }
  if (twice <- anyDuplicated(vapply(picks, `[[`, "", "column"))) {
    refuse("it reads a column '", picks[[twice]][["column"]], "' from two frames; put both in one, and refit")
  }
  cuts <- Filter(function(call) function_name(call) == "cut", calls)
  list(matrix_columns = model$matrix_columns, banded = as.character(unlist(lapply(cuts, all.vars))))
}

# Reads a matrix's columns as dummies and products. Each of `products` lists its variables, and `own` has the name
# that model.matrix gives each column.
name_variables <- function(products, calls, xlevels, logicals, own) {
  as_code <- function(text) if (text %in% calls) str2lang(text) else as.name(text)
  terms <- terms_of(lapply(products, lapply, as_code), xlevels)
  contrasts <- if (length(xlevels)) lapply(xlevels, function(levels) contr.treatment(levels, contrasts = FALSE))
  one_row <- lapply(setNames(nm = names(variables_of(terms))), function(name) {
    if (is.null(xlevels[[name]])) 1 else factor(xlevels[[name]][1L], xlevels[[name]])
  })
  design <- model.matrix(terms, structure(list2DF(one_row), terms = terms), contrasts.arg = contrasts)
  attr(terms, "dataClasses")[logicals] <- "logical"
  xlevels[logicals] <- NULL
  model <<- on_design(model, terms, xlevels, contrasts, unquoted(colnames(design))[-1L], own = own)
  NULL
}

read_rows <- function(given) {
  if (length(changes <- found_breaks(given))) model <<- as_model(fit <<- with_changed_calls(fit, changes))
  model$argument <<- offset_as_column()
  training()
}

# Which parametric columns were zero on every row. Only a coefficient that R left out can have such a column.
empty_columns <- function() {
  if (is.null(model$frame) || !anyNA(model$coefficients) && all(model$coefficients != 0)) return(NULL)
  columns <- model.matrix(model$terms, model$frame, contrasts.arg = model$contrasts)
  which(colSums(columns != 0) == 0)
}

describe <- function(columns) {
  terms <- model$terms
  variables <- variables_of(terms)
  labels <- attr(terms, "term.labels")
  family <- model$family
  formula <- model$formula
  list(
    version = as.character(getRversion()), details = as.list(c(model$details, probability_of = model$modelled_class)),
    formula = if (is.null(formula)) "" else text_of(formula),
    response = if (length(formula) == 3L) text_of(without_frames(formula[[2L]])) else "", family = family$family,
    # A power variance function and a power link each give away their power at 2.
    link = family$link, link_at_two = if (startsWith(family$link, "mu^")) family$linkfun(2),
    variance_at_two = if (identical(names(formals(family$variance)), "mu")) as.double(family$variance(2)),
    theta = model$theta, deviance = as.double(model$deviance), aic = as.double(model$aic),
    coefficient_names = names(model$coefficients), coefficients = as.double(model$coefficients),
    covariance = if (!is.null(model$covariance)) as.double(model$covariance), penalised = isTRUE(model$penalised),
    empty_columns = as.integer(attempt(empty_columns())), intercept = attr(terms, "intercept") == 1L,
    variables = lapply(names(variables), function(name) {
      code <- tree(variables[[name]], columns)
      list(name = name, code = code, class = model$classes[[name]], levels = model$xlevels[[name]])
    }),
    terms = lapply(seq_along(labels), function(i) list(label = labels[i], codings = attr(terms, "factors")[, i])),
    offsets = lapply(c(model$offsets, model$argument), tree, columns),
    takes_exposure = isTRUE(model$takes_exposure) || isFALSE(model$forgets_offset),
    forgets_offset = isTRUE(model$forgets_offset), matrix_rows = if (length(model$matrix_columns)) model$record$rows,
    offset_code = if (is.language(model$offset_code)) text_of(without_frames(model$offset_code)),
    smooths = lapply(model$smooths, describe_smooth, columns), random = describe_random(columns),
    tree = model[["tree"]], hinges = model$hinges, on_design = !is.null(model$design_columns),
    # For each of a tree's splits or the hinges' columns, which column of the design, or else which variable, it reads.
    reads = match(unquoted(model$reads), unquoted(model$design_columns %or% names(variables)))
  )
}

# The columns that a spline or polynomial makes of some numbers.
basis_columns <- function(index, x) as.double(with_x(variables_of(model$terms)[[index]], x))

contrast_columns <- function(name, levels) {
  coded <- factor(levels, levels, exclude = NULL)
  given <- model$contrasts[[name]]
  if (is.matrix(given)) return(as.double(given))
  contrasts(coded) <- given
  as.double(contrasts(coded))
}

# Also puts the rows where code such as train$age will look for them.
new_rows <- function(rows, characters) {
  rows[characters] <- lapply(rows[characters], as.character)
  frames <- list()
  for (pick in picks) {
    column <- setNames(list(rows[[pick[["column"]]]] %or% get0(pick[["column"]], scope)), pick[["column"]])
    frames[[pick[["frame"]]]] <- c(frames[[pick[["frame"]]]], column)
  }
  list2env(lapply(frames, function(frame) attempt(list2DF(frame)) %or% frame), parent.env(scope))
  list2DF(rows)
}

predict_mean <- function(rows, characters, offsets) {
  rows <- new_rows(rows, characters)
  eta <- as.double(model$predictor(model$prepare(rows))) + sum_of(c(list(), model$argument), rows) + offsets
  link <- model$family$link
  # R holds these inverse links a little way from their limits.
  if (link %in% c("log", "mu^0")) exp(eta) else if (link == "logit") plogis(eta) else model$family$linkinv(eta)
}

# glmnet keeps no rows, but a response that gives its null deviance shows that these are they. Then: the null deviance,
# the fit's own, and the nearest to it that such a response has with these rows. Otherwise nothing.
deviances <- function(rows, characters, offsets, columns) {
  record <- model$record
  from_call <- function(code) {
    code <- without_frames(code)
    if (length(all.vars(code)) && all(all.vars(code) %in% names(columns))) attempt(as.double(eval(code, columns)))
  }
  weights <- from_call(record$weights) %or% rep(1, record$rows)
  deviance_of <- function(y, mean) attempt(suppressWarnings(sum(model$family$dev.resids(y, mean, weights)))) %or% NA
  is_response <- function(y) {
    null <- deviance_of(y, exp(offsets) * sum(weights * y) / sum(weights * exp(offsets)))
    length(y) == record$rows && isTRUE(abs(null / record$null - 1) < 1e-9)
  }
  responses <- Filter(is_response, c(list(from_call(record$y)), lapply(columns, as.double)))
  if (!length(responses)) return(NULL)
  # Either class has the same null deviance.
  if (model$family$family == "binomial") responses <- c(responses, lapply(responses, function(y) 1 - y))
  eta <- as.double(model$predictor(model$prepare(new_rows(rows, characters)), record$lambda)) + offsets
  if (anyNA(eta)) return(NULL)
  found <- vapply(responses, deviance_of, 0, model$family$linkinv(eta))
  found[is.na(found)] <- Inf
  c(record$null, record$deviance, found[which.min(abs(found - record$deviance))])
}

reached <- function(rows, characters) as.integer(model$reached(model$prepare(new_rows(rows, characters))))

questions <- list(
  load = load_fit, open = open_fit, name_variables = name_variables, training = read_rows, describe = describe,
  basis_columns = basis_columns, contrast_columns = contrast_columns, smooth_columns = smooth_columns,
  thin_plate = thin_plate, predict = predict_mean, reached = reached, deviances = deviances
)
