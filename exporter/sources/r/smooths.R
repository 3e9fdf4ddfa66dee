# mgcv's smooths and lme4's random effects.

describe_variable <- function(text, columns, levels) {
  list(name = text, code = tree(if (text %in% columns) as.name(text) else str2lang(text), columns), levels = levels)
}

describe_smooth <- function(smooth, columns) {
  read <- function(text) describe_variable(text, columns, levels(c(as.list(model$frame), model$summaries)[[text]]))
  list(
    label = smooth$label, class = class(smooth)[1L], variables = lapply(smooth$term, read),
    by = if (smooth$by != "NA") read(smooth$by), by_level = smooth$by.level,
    margins = lapply(smooth$margin, describe_smooth, columns),
    knots = as.double(if (is.null(smooth$xp)) smooth$knots else smooth$xp),
    order = as.double(if (is.null(smooth[["m"]])) smooth$p.order else smooth[["m"]]),
    centres = as.double(smooth$Xu), shift = as.double(smooth$shift),
    first_coefficient = as.integer(smooth$first.para)
  )
}

smooth_columns <- function(index, values) {
  as.double(PredictMat(model$smooths[[index]], values, n = length(values[[1L]])))
}

# A thin plate as a weight on each centre and a polynomial. `sizes` bound what was added up to make each weight, and
# `polynomial` has a column for each of the smooth's coefficients.
thin_plate <- function(index) {
  smooth <- model$smooths[[index]]
  count <- smooth$bs.dim
  # PredictMat applies the smooth's constraints to whatever basis it is given: here a row of zeros, then the identity.
  registerS3method("Predict.matrix", "unit.rows", envir = asNamespace("mgcv"), function(object, data) {
    rbind(0, diag(count))[data[[1L]], , drop = FALSE]
  })
  stand_in <- structure(replace(smooth, "by", "NA"), class = "unit.rows")
  rows <- as.double(seq_len(count + 1L))
  constrained <- PredictMat(stand_in, setNames(rep(list(rows), smooth$dim), smooth$term), n = count + 1L)
  constant <- constrained[1L, ]
  mapping <- sweep(constrained[-1L, , drop = FALSE], 2L, constant)
  if (isTRUE(smooth$drop.null > 0)) constant <- constant - drop(smooth$cmX %*% mapping)
  basis <- smooth$UZ[, seq_len(count), drop = FALSE]
  centres <- seq_len(nrow(smooth$Xu))
  polynomial <- basis[-centres, , drop = FALSE] %*% mapping
  polynomial[1L, ] <- polynomial[1L, ] + constant
  own <- model$coefficients[smooth$first.para:smooth$last.para]
  list(
    weights = as.double(basis[centres, ] %*% (mapping %*% own)), polynomial = as.double(polynomial),
    sizes = as.double(abs(basis[centres, ]) %*% (abs(mapping) %*% abs(own)))
  )
}

# Each random intercept or slope as a table over its grouping variables, the first changing fastest.
describe_random <- function(columns) {
  found <- list()
  for (group in names(model$random)) {
    effects <- model$random[[group]]
    parts <- if (group %in% names(model$frame)) group else all.vars(str2lang(group))
    levels <- lapply(model$frame[parts], function(x) levels(factor(x)))
    if (prod(lengths(levels)) > 5e6) refuse(group, " has too many groups to cross; make them one column")
    keys <- do.call(paste, c(unname(expand.grid(levels)), sep = ":"))
    places <- match(keys, rownames(effects))
    if (sum(!is.na(places)) != nrow(effects)) refuse("make the groups of ", group, " one column, and refit")
    for (i in seq_along(effects)) {
      slope <- setdiff(names(effects)[i], "(Intercept)")
      if (length(slope) && !(is.numeric(model$frame[[slope]]) && is.null(dim(model$frame[[slope]])))) {
        refuse("the random slope ", slope, " by ", group, " is not on one number; make it a numeric column, and refit")
      }
      found <- c(found, list(list(
        label = paste(c(group, slope), collapse = ":"), values = ifelse(is.na(places), 0, effects[[i]][places]),
        variables = unname(Map(describe_variable, parts, list(columns), levels)),
        slope = if (length(slope)) describe_variable(slope, columns, NULL)
      )))
    }
  }
  found
}
