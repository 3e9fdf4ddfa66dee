# Answers questions about one fit saved with saveRDS. It decides nothing: the Python beside it does.
# Each line on standard input says that a request is waiting in the folder; a line back says that its answer is.

arguments <- commandArgs(trailingOnly = TRUE)
source(arguments[1L])
folder <- arguments[2L]
suppressPackageStartupMessages(library(splines))

fit <- NULL
scope <- NULL

text_of <- function(code) paste(trimws(deparse(code, width.cutoff = 500L)), collapse = " ")
is_gam <- function() inherits(fit, "gam")
parametric <- function() delete.response(if (is_gam()) fit$pterms else terms(fit))
predvars <- function(terms) as.list(attr(terms, "predvars"))[-1L]

# The functions whose arguments Python reads by name.
signatures <- list(
  cut = cut.default, factor = factor, ordered = factor, bs = bs, ns = ns, poly = poly, scale = scale,
  ifelse = ifelse, log = function(x, base) NULL, round = function(x, digits) NULL
)

function_name <- function(call) sub("^(base|stats|splines)::", "", text_of(call[[1L]]))
with_names <- function(call) {
  signature <- signatures[[function_name(call)]]
  if (is.null(signature)) call else match.call(signature, call)
}
with_x <- function(call, x) {
  call <- with_names(call)
  call$x <- x
  eval(call, scope)
}

# Code as data: a column, a constant (any part that reads no column), or a call.
tree <- function(code, columns) {
  text <- text_of(code)
  if (is.name(code) && as.character(code) %in% columns) return(list(text = text, column = as.character(code)))
  if (!any(all.vars(code) %in% columns)) {
    value <- tryCatch(eval(code, scope), error = function(e) NULL)
    return(list(text = text, constant = if (is.atomic(value)) as.vector(value)))
  }
  name <- gsub("`", "", function_name(code))
  given <- as.list(with_names(code))[-1L]
  node <- list(
    text = text, call = name, keywords = names(given),
    arguments = lapply(seq_along(given), function(i) tree(given[[i]], columns))
  )
  if (name == "cut") node$labels <- tryCatch(levels(with_x(code, numeric())), error = function(e) NULL)
  node
}

describe_smooth <- function(smooth, columns) {
  read <- function(text) {
    code <- if (text %in% columns) as.name(text) else str2lang(text)
    list(name = text, code = tree(code, columns), levels = levels(c(as.list(fit$model), fit$var.summary)[[text]]))
  }
  list(
    label = smooth$label, class = class(smooth)[1L], variables = lapply(smooth$term, read),
    by = if (smooth$by != "NA") read(smooth$by), margins = lapply(smooth$margin, describe_smooth, columns),
    knots = as.double(if (is.null(smooth$xp)) smooth$knots else smooth$xp),
    order = as.double(if (is.null(smooth[["m"]])) smooth$p.order else smooth[["m"]]),
    centres = as.double(smooth$Xu), shift = as.double(smooth$shift),
    first_coefficient = as.integer(smooth$first.para)
  )
}

open_fit <- function(path, constants) {
  fit <<- readRDS(path)
  if (!inherits(fit, "lm")) return(list(class = class(fit)))
  if (is_gam()) suppressPackageStartupMessages(library(mgcv))
  list2env(as.list(constants), globalenv())
  home <- environment(fit$terms)
  scope <<- if (is.null(home)) globalenv() else home
  several <- is.list(fit$formula) || is.matrix(fit$coefficients) || !is.null(fit$family$predict)
  list(class = class(fit), several = several)
}

# The columns that a GAM keeps only as factors, such as factor(zone), whose levels spell their values.
behind_factors <- function() {
  found <- list()
  for (text in names(Filter(is.factor, as.list(fit$model)))) {
    code <- tryCatch(str2lang(text), error = function(e) NULL)
    while (is.call(code) && keeps_levels(code)) code <- code[[2L]]
    kept <- if (is.name(code)) fit$var.summary[[as.character(code)]]
    spelled <- as.character(fit$model[[text]])
    if (is.numeric(kept)) found[[as.character(code)]] <- as.vector(as.numeric(spelled), typeof(kept))
    if (is.factor(kept)) found[[as.character(code)]] <- factor(spelled, levels(kept))
  }
  found
}

keeps_levels <- function(code) {
  name <- deparse(code[[1L]])[1L]
  others <- if (is.null(names(code))) rep("", length(code) - 2L) else names(code)[-(1:2)]
  name %in% c("relevel", "C") || (name %in% c("factor", "as.factor", "ordered") && all(others == "levels"))
}

# What the file remembers of the rows that were fitted: whole columns, and mgcv's summaries of the others.
training <- function() {
  wanted <- all.vars(call("list", delete.response(fit$terms)[[2L]], fit$call$offset))
  kept <- if (is.data.frame(fit$data)) as.data.frame(fit$data)
  if (!is.null(kept) && !is.null(names(fit$residuals))) {
    kept <- kept[match(names(fit$residuals), rownames(kept)), , drop = FALSE]
  }
  loose <- mget(wanted, scope, ifnotfound = list(NULL))
  known <- c(as.list(kept), as.list(fit$model), Filter(function(x) NROW(x) == length(fit$residuals), loose))
  known <- c(known, behind_factors())
  plain <- function(x) is.null(dim(x)) && (is.factor(x) || is.character(x) || is.logical(x) || is.numeric(x))
  is_fixed <- function(name) exists(name, scope) && (is.atomic(get(name, scope)) || startsWith(name, "contr."))
  wanted_of <- function(columns) columns[intersect(wanted, names(columns))]
  known <- wanted_of(known)
  list(
    wanted = wanted, columns = lapply(Filter(plain, known), function(x) if (is.character(x)) factor(x) else x),
    summaries = Filter(plain, wanted_of(as.list(fit$var.summary))),
    characters = names(Filter(is.character, known)), unusable = names(Filter(Negate(plain), known)),
    constants = Filter(is_fixed, wanted),
    # A discretised bam was fitted on rounded values, so its fitted values are not quite its predictions.
    fitted = if (is.null(fit$dinfo)) as.double(fit$fitted.values),
    responses = as.double(fit[["y"]]),
    weights = as.double(if (inherits(fit, "glm")) fit$prior.weights else fit[["weights"]])
  )
}

# The outcome whose probability a binomial gives: any level of a factor but the first, or the first of two columns.
modelled_class <- function() {
  response <- tryCatch(model.response(model.frame(fit)), error = function(e) NULL)
  if (is.factor(response)) return(paste(levels(response)[-1L], collapse = " or "))
  if (is.logical(response)) return("TRUE")
  if (NCOL(response) == 2L) c(Filter(nzchar, colnames(response)[1L]), "the first column")[1L]
}

# Which parametric columns were zero on every row. Only a coefficient that R left out can have such a column.
empty_columns <- function() {
  if (!anyNA(fit$coefficients) && all(fit$coefficients != 0)) return(NULL)
  columns <- model.matrix(parametric(), model.frame(fit), contrasts.arg = fit$contrasts)
  which(colSums(columns != 0) == 0)
}

describe <- function(columns) {
  terms <- parametric()
  variables <- predvars(terms)
  classes <- attr(if (is_gam()) fit$pterms else terms(fit), "dataClasses")[-1L]
  labels <- attr(terms, "term.labels")
  family <- family(fit)
  list(
    version = as.character(getRversion()), mgcv = if (is_gam()) as.character(packageVersion("mgcv")),
    formula = text_of(formula(fit)), response = text_of(formula(fit)[[2L]]), family = family$family,
    # A power variance function and a power link each give away their power at 2.
    link = family$link, link_at_two = if (startsWith(family$link, "mu^")) family$linkfun(2),
    variance_at_two = if (identical(names(formals(family$variance)), "mu")) as.double(family$variance(2)),
    theta = if (is.null(family$getTheta)) fit[["theta"]] else family$getTheta(TRUE),
    deviance = as.double(deviance(fit)), aic = tryCatch(as.double(AIC(fit)), error = function(e) NULL),
    coefficient_names = names(fit$coefficients), coefficients = as.double(fit$coefficients),
    covariance = tryCatch(as.double(if (is_gam()) fit$Vp else vcov(fit)), error = function(e) NULL),
    modelled_class = modelled_class(), empty_columns = tryCatch(as.integer(empty_columns()), error = function(e) NULL),
    intercept = attr(terms, "intercept") == 1L,
    variables = lapply(seq_along(variables), function(i) {
      name <- names(classes)[i]
      list(name = name, code = tree(variables[[i]], columns), class = classes[[i]], levels = fit$xlevels[[name]])
    }),
    terms = lapply(seq_along(labels), function(i) list(label = labels[i], codings = attr(terms, "factors")[, i])),
    offsets = lapply(c(variables[attr(terms, "offset")], fit$call$offset), tree, columns),
    smooths = lapply(fit$smooth, describe_smooth, columns)
  )
}

# The columns that a spline or polynomial makes of some numbers.
basis_columns <- function(index, x) as.double(with_x(predvars(parametric())[[index]], x))

contrast_columns <- function(name, levels) {
  coded <- factor(levels, levels, exclude = NULL)
  given <- fit$contrasts[[name]]
  if (is.matrix(given)) return(as.double(given))
  contrasts(coded) <- given
  as.double(contrasts(coded))
}

smooth_columns <- function(index, values) {
  as.double(PredictMat(fit$smooth[[index]], values, n = length(values[[1L]])))
}

predict_mean <- function(rows, characters) {
  rows[characters] <- lapply(rows[characters], as.character)
  rows <- list2DF(rows)
  if (is_gam()) {
    eta <- predict.gam(fit, rows, block.size = 10000L)
    # predict.gam leaves out an offset that was given as an argument.
    if (!is.null(fit$call$offset)) eta <- eta + eval(fit$call$offset, rows, scope)
  } else {
    eta <- predict(fit, rows)
  }
  eta <- as.double(eta)
  family <- family(fit)
  # Below -30, R holds these two inverse links at a floor. Both are then exp(eta) to 13 digits.
  ifelse(family$link %in% c("log", "mu^0", "logit") & eta < -30, exp(eta), family$linkinv(eta))
}

questions <- list(
  open = open_fit, training = training, describe = describe, basis_columns = basis_columns,
  contrast_columns = contrast_columns, smooth_columns = smooth_columns, predict = predict_mean
)

in_file <- function(name, mode, action) {
  connection <- file(file.path(folder, name), mode)
  on.exit(close(connection))
  action(connection)
}

requests <- file("stdin", "r")
while (length(readLines(requests, 1L))) {
  request <- in_file("request", "rb", take)
  answer <- tryCatch(
    list(value = suppressWarnings(do.call(questions[[request$question]], request$arguments))),
    error = function(e) list(error = conditionMessage(e))
  )
  in_file("answer", "wb", function(connection) put(answer, connection))
  cat("\nanswered\n")
  flush(stdout())
}
